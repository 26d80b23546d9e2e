// How this entry's values go to another process. Modules and optimizers are plain objects, and need no codec.

import { registerCodec, Untransferable } from "../payload/codecs.js";
import { registerOwnModule } from "../payload/identity.js";
import * as aten from "./aten.js";
import { bytesOfTensor, tensorFromBytes } from "./bytes.js";
import { checkDType, type DType } from "./dtype.js";
import * as fft from "./generated/fft.js";
import * as functions from "./generated/functions.js";
import * as linalg from "./generated/linalg.js";
import * as special from "./generated/special.js";
import * as functional from "./nn/functional/index.js";
import { isTensor, Tensor } from "./tensor.js";

interface TensorFields {
  dtype: DType;
  shape: number[];
  requiresGrad: boolean;
  bytes: Uint8Array;
}

/** A tensor arrives on the CPU, since the sender's GPU means nothing to the receiver, and as a leaf with no `grad`. */
registerCodec<Tensor, TensorFields>({
  name: "torch.Tensor",
  matches: (value) => Object.getPrototypeOf(value) === Tensor.prototype && isTensor(value),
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
