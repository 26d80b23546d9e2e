import { randperm } from "../generated/functions.js";
import type { Generator } from "../random.js";
import type { Tensor } from "../tensor.js";

export function toIndices(indices: Tensor): Float64Array {
  return indices.double().toTypedArray<Float64Array>();
}

export function permutation(length: number, generator: Generator | null): Float64Array {
  return toIndices(randperm(length, { generator }));
}
