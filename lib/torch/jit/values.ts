// The arguments and results of TorchScript's methods. native/napi/tensor/script.cpp is the other half.

import type { ScriptValue } from "../../addon/tensor-api.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { withNames } from "../dispatch/codecs.js";
import { camelCase } from "../dispatch/signature.js";
import { handleOf, internal, isTensor, Tensor } from "../tensor.js";

/** An array stands for a list or a tuple, and an object or a Map for a dict. */
export function toScriptValue(value: unknown): ScriptValue {
  if (isTensor(value)) return { tensor: handleOf(value) };
  if (Array.isArray(value)) return value.map(toScriptValue);
  if (value instanceof Map || isRecord(value)) {
    const entries: unknown[][] = value instanceof Map ? [...value] : Object.entries(value);
    return { entries: entries.map((entry) => entry.map(toScriptValue)) };
  }
  if (value === null || typeof value !== "object") return value as ScriptValue;
  throw invalidArgument(
    "an argument of TorchScript",
    "a Tensor, a primitive, an array, an object or a Map",
    value,
  );
}

/** A dict comes back as an object if its keys are strings, and otherwise as a Map. */
export function fromScriptValue(value: ScriptValue): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(fromScriptValue);
  if ("tensor" in value) return value.tensor === null ? null : new Tensor(internal, value.tensor);
  if ("items" in value) return withNames(value.items.map(fromScriptValue), value.names.map(camelCase));
  const entries = value.entries.map((entry) => entry.map(fromScriptValue) as [string, unknown]);
  return value.keyType === "str" ? Object.fromEntries(entries) : new Map(entries);
}
