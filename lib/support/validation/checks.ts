/** Checks that fit in a table with one for each option. */
import { checkType, invalidArgument } from "./arguments.js";
import { checkOptions } from "./options.js";

/** The longest that a Node timer can wait: 24 days. */
export const MAX_DURATION_MS = 2 ** 31 - 1;

export type Check = (name: string, value: unknown) => void;

export const checkPath: Check = (name, value) => {
  if (typeof value !== "string" || value === "" || value.includes("\0"))
    throw invalidArgument(name, "a path", value);
};

export const checkArray: Check = (name, value) => {
  if (!Array.isArray(value)) throw invalidArgument(name, "an array", value);
};

export const checkBoolean: Check = (name, value) => checkType(name, value, "boolean");

/** Something that can be an argument of a command. */
export const checkWord: Check = (name, value) => {
  if (typeof value !== "string" || value.includes("\0"))
    throw invalidArgument(name, "a string without NUL", value);
};

export const checkWords: Check = (name, value) => {
  checkArray(name, value);
  for (const [index, word] of (value as unknown[]).entries()) checkWord(`${name}[${index}]`, word);
};

/** An object whose values are strings, numbers or booleans. */
export const checkSettings: Check = (name, value) => {
  if (typeof value !== "object" || value === null || Symbol.iterator in value)
    throw invalidArgument(name, "an object", value);
  for (const [key, setting] of Object.entries(value)) {
    checkWord(`each key of ${name}`, key);
    if (typeof setting !== "number" && typeof setting !== "boolean") checkWord(`${key} in ${name}`, setting);
  }
};

export const checkDuration: Check = (name, value) => {
  if (typeof value === "number" && value >= 0 && value <= MAX_DURATION_MS) return;
  const Kind = typeof value === "number" ? RangeError : TypeError;
  throw invalidArgument(name, `a number of milliseconds from 0 to ${MAX_DURATION_MS}`, value, Kind);
};

export const checkSignal: Check = (name, value) => {
  if (!(value instanceof AbortSignal)) throw invalidArgument(name, "an AbortSignal", value);
};

export function checkEach(owner: string, options: object, checks: Record<string, Check>, prefix = ""): void {
  checkOptions(owner, options, Object.keys(checks));
  for (const [name, value] of Object.entries(options))
    if (value !== undefined) checks[name]!(prefix + name, value);
}
