// Python's x[...], as x.get(...) and x.set([...], value).

import { addon } from "../addon/addon.js";
import type { NativeIndex } from "../addon/tensor-api.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { dtypeOfArray, type TypedArray } from "./dtype.js";
import { tensor, type TensorData } from "./from-js.js";
import { makeRoom, retryingOutOfMemory } from "./memory.js";
import { handleOf, internal, isTensor, Tensor } from "./tensor.js";

/** What Python takes between the brackets. A slice is a string, as Python writes it: ":", "1:-1", "::2". */
export type Index =
  | number
  | bigint
  | boolean
  | null
  | "..."
  | `${string}:${string}`
  | Tensor
  | TypedArray
  | readonly TensorData[];

const slicePattern = /^\s*(-?\d+)?\s*:\s*(-?\d+)?\s*(?::\s*(-?\d+)?\s*)?$/;

/** Arrays become index tensors, or masks if they hold booleans. */
function withTensors(index: Index): Index {
  if (!Array.isArray(index) && !dtypeOfArray(index)) return index;
  const data = index as TensorData;
  const elements = Array.isArray(data)
    ? (data as unknown[]).flat(64)
    : Array.from(data as ArrayLike<unknown>);
  if (elements.length > 0 && elements.every((element) => typeof element === "boolean")) return tensor(data);
  if (elements.every((element) => Number.isInteger(element) || typeof element === "bigint")) {
    return tensor(data, { dtype: "int64" });
  }
  throw invalidArgument("an array of indices", "all integers or all booleans", index);
}

function toBound(digits: string | undefined): number | null {
  const limit = Number.MAX_SAFE_INTEGER;
  return digits === undefined ? null : Math.max(-limit, Math.min(Number(digits), limit));
}

function toNative(index: Index): NativeIndex {
  if (isTensor(index)) return [handleOf(index)];
  if (index === null || index === "..." || typeof index === "boolean") return index;
  const integer = typeof index === "bigint" ? Number(index) : index;
  if (Number.isSafeInteger(integer)) return integer as number;
  const slice = typeof index === "string" ? slicePattern.exec(index) : null;
  if (slice) return [toBound(slice[1]), toBound(slice[2]), toBound(slice[3])];
  throw invalidArgument(
    "an index",
    'an integer, a slice such as "1:-1", "...", null, an array or a Tensor',
    index,
  );
}

export function getItem(source: Tensor, indices: Index[]): Tensor {
  const prepared = (indices.length > 0 ? indices : ["..." as const]).map(withTensors);
  makeRoom();
  return new Tensor(
    internal,
    retryingOutOfMemory(() => addon.getItem(handleOf(source), prepared.map(toNative))),
  );
}

export function setItem(target: Tensor, indices: Index | readonly Index[], value: Tensor | TensorData): void {
  const list = (Array.isArray(indices) ? indices : [indices]) as Index[];
  const prepared = (list.length > 0 ? list : ["..." as const]).map(withTensors);
  const values = isTensor(value) ? value : tensor(value, { dtype: target.dtype, device: target.device });
  retryingOutOfMemory(() => addon.setItem(handleOf(target), prepared.map(toNative), handleOf(values)));
}
