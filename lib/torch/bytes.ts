// A tensor's elements as raw bytes, in row-major order and the machine's byte order. Both directions copy.

import { addon } from "../addon/addon.js";
import { type DType, dtypes } from "./dtype.js";
import { makeRoom } from "./memory.js";
import { handleOf, internal, Tensor } from "./tensor.js";

export function tensorFromBytes(bytes: Uint8Array, dtype: DType, shape: readonly number[]): Tensor {
  makeRoom();
  return new Tensor(internal, addon.tensorFromBytes(bytes, dtypes[dtype].code, shape));
}

export function bytesOfTensor(tensor: Tensor): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(
    tensor.shape.reduce((count, size) => count * size, dtypes[tensor.dtype].bytes),
  );
  addon.copyTensorBytes(handleOf(tensor), bytes);
  return bytes;
}
