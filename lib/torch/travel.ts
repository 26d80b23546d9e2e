// How this entry's values go to another process. Modules and optimizers are plain objects, and need no codec.

import { addon } from "../addon/addon.js";
import { registerCodec, Untransferable } from "../payload/codecs.js";
import { registerOwnModule } from "../payload/identity.js";
import * as aten from "./aten.js";
import { bytesOfTensor, tensorFromBytes } from "./bytes.js";
import { checkDType, type DType } from "./dtype.js";
import * as fft from "./generated/fft.js";
import * as functions from "./generated/functions.js";
import * as linalg from "./generated/linalg.js";
import * as special from "./generated/special.js";
import { makeRoom } from "./memory.js";
import * as functional from "./nn/functional/index.js";
import { handleOf, internal, isTensor, Tensor } from "./tensor.js";

interface TensorFields {
  dtype: DType;
  shape: number[];
  requiresGrad: boolean;
  bytes: Uint8Array;
}

interface SharedTensorFields {
  message: string;
  index: number;
  requiresGrad: boolean;
}

let sharedAs: string | undefined;

/**
 * For a message to another thread: the tensors that `encode` meets are not copied, but kept under the name `message`
 * until `addon.unshareTensors(message)`.
 */
export function sharingTensors<Result>(message: string, encode: () => Result): Result {
  sharedAs = message;
  try {
    return encode();
  } finally {
    sharedAs = undefined;
  }
}

const isPlainTensor = (value: object) => Object.getPrototypeOf(value) === Tensor.prototype && isTensor(value);

registerCodec<Tensor, SharedTensorFields>({
  name: "torch.SharedTensor",
  matches: (value) => sharedAs !== undefined && isPlainTensor(value),
  encode(tensor) {
    const { requiresGrad } = tensor;
    return { message: sharedAs!, index: addon.shareTensor(sharedAs!, handleOf(tensor)), requiresGrad };
  },
  decode({ message, index, requiresGrad }) {
    makeRoom();
    const tensor = new Tensor(internal, addon.sharedTensor(message, index));
    if (requiresGrad) tensor.requiresGrad = true;
    return tensor;
  },
});

/** A tensor arrives on the CPU, since the sender's GPU means nothing to the receiver, and as a leaf with no `grad`. */
registerCodec<Tensor, TensorFields>({
  name: "torch.Tensor",
  matches: (value) => sharedAs === undefined && isPlainTensor(value),
  encode(tensor) {
    try {
      const { dtype, shape, requiresGrad } = tensor;
      return { dtype, shape, requiresGrad, bytes: bytesOfTensor(tensor) };
    } catch (error) {
      throw new Untransferable(
        "a Tensor whose elements cannot be read",
        `Send a dense tensor that is not disposed. (${(error as Error).message})`,
      );
    }
  },
  decode({ dtype, shape, requiresGrad, bytes }) {
    checkDType("a received tensor's dtype", dtype);
    const tensor = tensorFromBytes(bytes, dtype, shape);
    if (requiresGrad) tensor.requiresGrad = true;
    return tensor;
  },
});

// One factory makes all of these exports, so their text does not tell where they are exported.
registerOwnModule("torch/aten.js", aten);
registerOwnModule("torch/generated/fft.js", fft);
registerOwnModule("torch/generated/functions.js", functions);
registerOwnModule("torch/generated/linalg.js", linalg);
registerOwnModule("torch/generated/special.js", special);
registerOwnModule("torch/nn/functional/index.js", functional);
