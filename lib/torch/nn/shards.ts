// Which parameters hold only this rank's rows, for the code that must know: clipping, scaling, saving and copying.

import type { Tensor } from "../tensor.js";

export interface Shard {
  /** Of the whole parameter. */
  readonly shape: readonly number[];
  /** This rank's rows of a tensor of that shape. */
  rowsOf(whole: Tensor): Tensor;
  /** The ranks that share it. */
  readonly group: { rank: number; worldSize: number; allReduceSync(data: Tensor): void };
}

export const shards = new WeakMap<Tensor, Shard>();

export const NOT_WHOLE =
  "holds only this rank's share. Use fullStateDict() for the whole model, or saveSharded()";

let expectsShards = false;

/** For a caller that knows that a state holds only shares. */
export function withShards<Result>(fn: () => Result): Result {
  const previous = expectsShards;
  expectsShards = true;
  try {
    return fn();
  } finally {
    expectsShards = previous;
  }
}

export const isSurprisingShard = (tensor: Tensor): boolean => !expectsShards && shards.has(tensor);
