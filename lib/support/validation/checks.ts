/** Checks for the tables that `readOptions` takes. */
import { checkInteger, checkOneOf, checkType, invalidArgument } from "./arguments.js";
import { isObject } from "./records.js";

/** The longest that a Node timer can wait: 24 days. */
export const MAX_DURATION_MS = 2 ** 31 - 1;

/** Throws for a bad value. What it returns, if anything, takes the value's place, as a path does a file URL's. */
export type Check = (name: string, value: unknown) => string | object | void;

/** For a value that is checked where it is used: by an operator, or against another option. */
export const checkedLater: Check = () => {};

export function allCheckedLater<Name extends string>(...names: Name[]): Record<Name, Check> {
  return Object.fromEntries(names.map((name) => [name, checkedLater])) as Record<Name, Check>;
}

export const checkBoolean: Check = (name, value) => checkType(name, value, "boolean");
export const checkString: Check = (name, value) => checkType(name, value, "string");
export const checkFunction: Check = (name, value) => checkType(name, value, "function");

export const checkArray: Check = (name, value) => {
  if (!Array.isArray(value)) throw invalidArgument(name, "an array", value);
};

export const checkObject: Check = (name, value) => {
  if (!isObject(value)) throw invalidArgument(name, "an object", value);
};

export function integerFrom(min: number, max?: number): Check {
  return (name, value) => checkInteger(name, value, min, max);
}

export function choiceOf(choices: readonly unknown[]): Check {
  return (name, value) => checkOneOf(name, value, choices);
}

export function arrayOf(check: Check): Check {
  return (name, value) => {
    checkArray(name, value);
    return Array.from(value as unknown[], (item, index) => check(`${name}[${index}]`, item) ?? item);
  };
}

export function orNull(check: Check): Check {
  return (name, value) => (value === null ? undefined : check(name, value));
}

/** Something that can be an argument of a command. */
export const checkWord: Check = (name, value) => {
  if (typeof value !== "string" || value.includes("\0"))
    throw invalidArgument(name, "a string without NUL", value);
};

export const checkWords = arrayOf(checkWord);

/** An object whose values are strings, numbers or booleans. */
export const checkSettings: Check = (name, value) => {
  checkObject(name, value);
  for (const [key, setting] of Object.entries(value as object)) {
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
