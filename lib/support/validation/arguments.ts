import { inspect } from "node:util";

/** A short, one-line description of a value, for error messages. */
export function describe(value: unknown): string {
  const text = inspect(value, { depth: 1, maxArrayLength: 6, maxStringLength: 60, breakLength: Infinity });
  const line = text.replaceAll(/\s*\n\s*/g, " ");
  return line.length > 120 ? `${line.slice(0, 119)}…` : line;
}

/** The one wording for a bad argument: what was expected, of which parameter, and what came. */
export function invalidArgument(
  parameter: string,
  expected: string,
  received: unknown,
  Kind: new (message: string) => Error = TypeError,
): Error {
  return new Kind(`Expected ${parameter} to be ${expected}, but received ${describe(received)}.`);
}

export function checkInteger(
  parameter: string,
  value: unknown,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): asserts value is number {
  const isInteger = Number.isInteger(value);
  if (isInteger && (value as number) >= min && (value as number) <= max) return;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalidArgument(parameter, `an integer ${range}`, value, isInteger ? RangeError : TypeError);
}

export function checkOneOf<Choice>(
  parameter: string,
  value: unknown,
  choices: readonly Choice[],
): asserts value is Choice {
  if (choices.includes(value as Choice)) return;
  throw invalidArgument(
    parameter,
    `one of ${choices.map((choice) => JSON.stringify(choice)).join(", ")}`,
    value,
  );
}

interface TypesByName {
  boolean: boolean;
  function: (...args: never[]) => unknown;
  number: number;
  string: string;
}

export function checkType<Name extends keyof TypesByName>(
  parameter: string,
  value: unknown,
  type: Name,
): asserts value is TypesByName[Name] {
  if (typeof value !== type) throw invalidArgument(parameter, `a ${type}`, value);
}
