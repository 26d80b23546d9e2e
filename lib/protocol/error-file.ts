/** Errors as plain data, and torchrun's error file (TORCHELASTIC_ERROR_FILE), which carries them out of a rank. */
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { inspect, types } from "node:util";
import { writeSmallFileSync } from "../support/records/atomic.js";

export interface ErrorRecord {
  name: string;
  message: string;
  stack?: string;
  /** The error's own properties of simple types, such as `code`. */
  properties?: Record<string, string | number | boolean>;
  cause?: ErrorRecord;
  /** The members of an AggregateError. */
  errors?: ErrorRecord[];
}

interface ErrorFile {
  message:
    | string
    | { message: string; errorCode?: number; extraInfo?: { py_callstack?: string; error?: ErrorRecord } };
}

const MAX_DEPTH = 8;
const MAX_MEMBERS = 16;
const MAX_TEXT_LENGTH = 100_000;

const clip = (text: unknown) => String(text).slice(0, MAX_TEXT_LENGTH);

export function toErrorRecord(error: unknown, depth = 0): ErrorRecord {
  if (!(error instanceof Error || types.isNativeError(error))) {
    return { name: "Error", message: clip(typeof error === "string" ? error : inspect(error)) };
  }
  const record: ErrorRecord = { name: clip(error.name), message: clip(error.message) };
  if (error.stack) record.stack = clip(error.stack);
  for (const [key, value] of Object.entries(error) as [string, unknown][]) {
    if (typeof value === "string") (record.properties ??= {})[key] = clip(value);
    if (typeof value === "number" || typeof value === "boolean") (record.properties ??= {})[key] = value;
  }
  if (depth >= MAX_DEPTH) return record;
  if (error.cause !== undefined) record.cause = toErrorRecord(error.cause, depth + 1);
  if (error instanceof AggregateError) {
    record.errors = error.errors.slice(0, MAX_MEMBERS).map((member) => toErrorRecord(member, MAX_DEPTH));
  }
  return record;
}

export function fromErrorRecord({ name, message, stack, properties, cause, errors }: ErrorRecord): Error {
  const options = cause && { cause: fromErrorRecord(cause) };
  const Kind =
    [TypeError, RangeError, SyntaxError, ReferenceError].find((kind) => kind.name === name) ?? Error;
  const error = errors
    ? new AggregateError(errors.map(fromErrorRecord), message, options)
    : new Kind(message, options);
  Object.defineProperty(error, "name", { value: name, writable: true, configurable: true });
  return Object.assign(error, properties, { stack: stack ?? `${name}: ${message}` });
}

/** Reads "ValueError: bad rate", the form in which Python prints an exception. */
export function parseErrorSummary(summary: string, stack?: string): ErrorRecord {
  const [, name = "Error", message = summary] = /^([\w.<>]+)(?:: |:?$)(.*)/s.exec(summary) ?? [];
  return { name: clip(name), message: clip(message), stack: stack && clip(stack.trimEnd()) };
}

/** Atomic, because a torn file crashes torchrun's own report. */
export function writeErrorFile(path: string, error: ErrorRecord, errorCode?: number): void {
  const extraInfo = { py_callstack: error.stack ?? "", timestamp: `${Math.floor(Date.now() / 1000)}`, error };
  const file: ErrorFile = { message: { message: `${error.name}: ${error.message}`, errorCode, extraInfo } };
  mkdirSync(dirname(path), { recursive: true });
  writeSmallFileSync(path, JSON.stringify(file));
}

/** The error in a file that we or Python's `@record` wrote, and when. A missing or broken file has none. */
export function readErrorFile(path: string): { error: ErrorRecord; time: number } | undefined {
  try {
    const time = statSync(path).mtimeMs;
    const { message } = JSON.parse(readFileSync(path, "utf8").trim()) as ErrorFile;
    if (typeof message === "string") return { error: parseErrorSummary(message), time };
    const { error, py_callstack } = message.extraInfo ?? {};
    if (typeof error?.message === "string") return { error, time };
    return { error: parseErrorSummary(message.message.trim(), py_callstack), time };
  } catch {
    return undefined;
  }
}
