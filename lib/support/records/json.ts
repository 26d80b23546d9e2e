/** JSON as Python reads and writes it: with bare NaN and Infinity, and integers of any size. */
import { randomUUID } from "node:crypto";

/** Carries those numbers through Node's JSON as strings. It is random, so that no user's text can pass for one. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");

const MAY_NEED_MARKS = /NaN|Infinity|(?:^|[\s:,[-])\d{16}/;
const QUOTE_OR_NUMBER = /\\.|"|NaN|-?Infinity|-?\d[\d.eE+-]*/g;

function mark(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + String(value);
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  // Written out in digits, a large float would be read back as an integer.
  return MARK + value.toExponential();
}

function unmark(_key: string, value: unknown): unknown {
  if (typeof value !== "string" || !value.startsWith(MARK)) return value;
  const token = value.slice(MARK.length);
  return /\d/.test(token) ? BigInt(token) : Number(token);
}

function needsMark(token: string): boolean {
  return /^-?\d+$/.test(token) ? !Number.isSafeInteger(Number(token)) : /^-?[NI]/.test(token);
}

export function stringifyJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, mark, indent).replaceAll(MARKED, "$1");
}

export function parseJson(text: string): unknown {
  if (!MAY_NEED_MARKS.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replaceAll(QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return !inString && needsMark(token) ? `"${MARK}${token}"` : token;
  });
  return marked.length === text.length ? JSON.parse(text) : JSON.parse(marked, unmark);
}
