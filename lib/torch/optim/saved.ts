// An optimizer's or scheduler's state as flat tensors, so that saveSafetensors() takes it as it is.

import { tensor } from "../from-js.js";
import { snakeCase } from "../nn/names.js";
import { checkStateDict, type StateDict } from "../nn/state.js";

const version = 1;

type Plain = number | boolean | number[];

function isPlain(value: unknown): value is Plain {
  if (Array.isArray(value)) return value.length > 0 && value.every((item) => typeof item === "number");
  return typeof value === "number" || typeof value === "boolean";
}

export function versioned(state: StateDict): StateDict {
  return { version: tensor(version, { dtype: "int64" }), ...state };
}

export function checkVersion(owner: string, state: StateDict): void {
  checkStateDict(state);
  const found = state.version?.item();
  if (found === undefined)
    throw stateMismatch(owner, `It has no "version", so it did not come from stateDict().`);
  if (found !== version)
    throw stateMismatch(owner, `It has version ${found}. Upgrade torch-distributor to read it.`);
}

export function stateMismatch(owner: string, problem: string): Error {
  return new Error(`The state does not fit this ${owner}, so nothing was loaded. ${problem}`);
}

/** The fields of `source` that are numbers, booleans or lists of numbers. float64 holds each one exactly. */
export function saveFields(prefix: string, source: object): StateDict {
  const fields = Object.entries(source).filter(([, value]) => isPlain(value));
  return Object.fromEntries(
    fields.map(([field, value]: [string, Plain]) => [
      prefix + snakeCase(field),
      tensor(value, { dtype: typeof value === "boolean" ? "bool" : "float64" }),
    ]),
  );
}

/** The values that `saveFields` saved, for each such field of `target`. */
export function readFields(owner: string, prefix: string, target: object, state: StateDict): object {
  const fields = Object.entries(target).filter(([, value]) => isPlain(value));
  return Object.fromEntries(
    fields.map(([field, current]) => {
      const key = prefix + snakeCase(field);
      const value = state[key]?.toArray();
      if (value === undefined) throw stateMismatch(owner, `It has no "${key}".`);
      if (typeof value !== typeof current) throw stateMismatch(owner, `Its "${key}" is of another type.`);
      return [field, value];
    }),
  );
}
