// The arguments of a layer, a loss or an optimizer, declared once: their order, defaults, checks and types.

import { checkInteger, checkType, invalidArgument } from "../support/validation/arguments.js";
import { type Check, checkBoolean, checkString, choiceOf, orNull } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { isObject, isRecord } from "../support/validation/records.js";
import { checkDType, type Device, type DType } from "./dtype.js";
import { Generator } from "./random.js";
import { checkTensor, type Tensor } from "./tensor.js";
import type { Args } from "./types.js";
import { unsupportedOption } from "./unsupported.js";

/** A rule for `readOptions` that has a default, from which the option's type follows. */
export interface Setting<Value> {
  readonly fallback: Value;
  readonly required?: true;
  readonly check: Check;
}

/** Listed in the order of PyTorch's positional parameters. */
export type Settings = Record<string, Setting<unknown>>;
export type Values<S extends Settings> = { -readonly [Name in keyof S]: S[Name]["fallback"] };
export type Options<S extends Settings> = Partial<Values<S>> & {
  [Name in keyof S as S[Name] extends { required: true } ? Name : never]: S[Name]["fallback"];
};

/** As many of the `Order` settings as the caller likes by position, then the rest in one object. */
export type Trailing<S extends Settings, Order extends (keyof S)[] = []> = Args<Options<S>, Order>;

/** A tensor or a module is a positional value. An instance of a class is options if it has only their names. */
function isOptions(value: unknown, settings: Settings): value is Record<string, unknown> {
  if (isRecord(value)) return true;
  const names = isObject(value) ? Object.keys(value) : [];
  return names.length > 0 && names.every((name) => Object.hasOwn(settings, name));
}

/** `readOptions` for a call that may also give its first options by position, as Python can. */
export function readSettings<S extends Settings>(
  owner: string,
  settings: S,
  args: readonly unknown[],
): Values<S> {
  const end = args.findLastIndex((value) => value !== undefined) + 1;
  const last = args[end - 1];
  const named = isOptions(last, settings) ? last : {};
  const count = named === last ? end - 1 : end;
  const options: Record<string, unknown> = count > 0 ? {} : named;
  // Adding keys to a spread copy is five times slower.
  if (count > 0) for (const name in named) options[name] = named[name];
  const names = count > 0 ? Object.keys(settings) : [];
  if (count > names.length)
    throw invalidArgument(`the last argument of ${owner}`, "an object of options", args[count - 1]);

  for (let index = 0; index < count; index++) {
    const name = names[index]!;
    if (args[index] === undefined) continue;
    if (options[name] !== undefined)
      throw new TypeError(`${owner} received ${name} twice: by position and as an option.`);
    options[name] = args[index];
  }
  return readOptions(
    owner,
    options,
    settings,
    (name) => `${name} of ${owner}`,
    unsupportedOption,
  ) as Values<S>;
}

export function flag(fallback: boolean): Setting<boolean> {
  return { fallback, check: checkBoolean };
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
  return { fallback: choices[0], check: choiceOf(choices) };
}

/** A setting that may be `null`, Python's `None`. */
export function optional<Value>(check: Check, fallback: Value | null = null): Setting<Value | null> {
  return { fallback, check: orNull(check) };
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

/** The device and dtype of a layer's parameters: PyTorch's `factory_kwargs`. */
export const factorySettings = {
  device: optional<Device>(checkString),
  dtype: optional<DType>(checkDType),
};
