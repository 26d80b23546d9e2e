// The arguments of a layer, a loss or an optimizer, declared once: their order, defaults, checks and types.

import { checkInteger, checkOneOf, checkType, invalidArgument } from "../support/validation/arguments.js";
import { checkOptions } from "../support/validation/options.js";
import { isPlainObject } from "./dispatch/operator.js";
import { checkDType, type Device, type DType } from "./dtype.js";
import { Generator } from "./random.js";
import { checkTensor, type Tensor } from "./tensor.js";
import type { Args } from "./types.js";

export interface Setting<Value> {
  readonly fallback: Value;
  readonly required?: true;
  readonly check: (name: string, value: unknown) => void;
}

/** Listed in the order of PyTorch's positional parameters. */
export type Settings = Record<string, Setting<unknown>>;
export type Values<S extends Settings> = { -readonly [Name in keyof S]: S[Name]["fallback"] };
export type Options<S extends Settings> = Partial<Values<S>> & {
  [Name in keyof S as S[Name] extends { required: true } ? Name : never]: S[Name]["fallback"];
};

/** As many of the `Order` settings as the caller likes by position, then the rest in one object. */
export type Trailing<S extends Settings, Order extends (keyof S)[] = []> = Args<Options<S>, Order>;

/** Checks the arguments of a call to `owner`, and fills in the defaults. */
export function readSettings<S extends Settings>(
  owner: string,
  settings: S,
  args: readonly unknown[],
): Values<S> {
  const names = Object.keys(settings);
  const positional = args.slice(0, args.findLastIndex((value) => value !== undefined) + 1);
  const options = isPlainObject(positional.at(-1)) ? (positional.pop() as Record<string, unknown>) : {};
  checkOptions(owner, options, names);
  if (positional.length > names.length) {
    throw invalidArgument(`the last argument of ${owner}`, "an object of options", positional.at(-1));
  }

  const values: Record<string, unknown> = {};
  for (const [index, name] of names.entries()) {
    if (positional[index] !== undefined && options[name] !== undefined) {
      throw new TypeError(`${owner} received ${name} twice: by position and as an option.`);
    }
    const { fallback, required, check } = settings[name]!;
    const given = positional[index] === undefined ? options[name] : positional[index];
    if (given !== undefined || required) check(`${name} of ${owner}`, given);
    values[name] = given === undefined ? fallback : given;
  }
  return values as Values<S>;
}

export function flag(fallback: boolean): Setting<boolean> {
  return { fallback, check: (name, value) => checkType(name, value, "boolean") };
}

export function integer(fallback: number, min = Number.MIN_SAFE_INTEGER): Setting<number> {
  const check = (name: string, value: unknown) => {
    if (min > Number.MIN_SAFE_INTEGER) checkInteger(name, value, min);
    else if (!Number.isSafeInteger(value)) throw invalidArgument(name, "an integer", value);
  };
  return { fallback, check };
}

export function checkNumber(name: string, value: unknown, min = -Infinity, max = Infinity): void {
  checkType(name, value, "number");
  if (value >= min && value <= max) return;
  const range = max < Infinity ? ` from ${min} to ${max}` : min > -Infinity ? ` of at least ${min}` : "";
  throw invalidArgument(name, `a number${range}`, value, RangeError);
}

export function real(fallback: number, min?: number, max?: number): Setting<number> {
  return { fallback, check: (name, value) => checkNumber(name, value, min, max) };
}

/** The first choice is the default. */
export function oneOf<const Choice extends string>(...choices: [Choice, ...Choice[]]): Setting<Choice> {
  return { fallback: choices[0], check: (name, value) => checkOneOf(name, value, choices) };
}

/** A setting that may be `null`, Python's `None`. */
export function optional<Value>(
  check: Setting<Value>["check"],
  fallback: Value | null = null,
): Setting<Value | null> {
  return { fallback, check: (name, value) => value === null || check(name, value) };
}

export function required<Value>(setting: Setting<Value>): Setting<Value> & { required: true } {
  return { ...setting, required: true };
}

/** A size that has no default. */
export const count = required(integer(1, 1));

export const optionalTensor = optional<Tensor>(checkTensor);

export const optionalGenerator = optional<Generator>((name, value) => {
  if (!(value instanceof Generator)) throw invalidArgument(name, "a torch.Generator", value);
});

/** Where a layer keeps its parameters, and as what. */
export const placement = {
  device: optional<Device>((name, value) => checkType(name, value, "string")),
  dtype: optional<DType>(checkDType),
};
