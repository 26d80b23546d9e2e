export {
  elu,
  gelu,
  glu,
  hardsigmoid,
  hardswish,
  hardtanh,
  leakyRelu,
  logsigmoid,
  logSoftmax,
  mish,
  prelu,
  relu,
  relu6,
  selu,
  sigmoid,
  silu,
  softmax,
  softplus,
  tanh,
} from "./activations.js";
export * from "./attention.js";
export { ctcLoss } from "./ctc.js";
export * from "./dropout.js";
export { embedding } from "./embedding.js";
export { embeddingBag } from "./embedding-bag.js";
export * from "./grids.js";
export { interpolate } from "./interpolate.js";
export * from "./layers.js";
export {
  binaryCrossEntropy,
  binaryCrossEntropyWithLogits,
  crossEntropy,
  huberLoss,
  klDiv,
  l1Loss,
  mseLoss,
  nllLoss,
  smoothL1Loss,
} from "./losses.js";
export * from "./normalization.js";
