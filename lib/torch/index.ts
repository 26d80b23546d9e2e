import "./methods.js";
import "./travel.js";

export { ops } from "./aten.js";
export * as cuda from "./cuda.js";
export { tensor, type TensorData, type TensorOptions } from "./from-js.js";
export * as fft from "./generated/fft.js";
export * from "./generated/functions.js";
export * as linalg from "./generated/linalg.js";
export * as special from "./generated/special.js";
export { scope } from "./scope.js";
export { getNumThreads, setNumThreads } from "./threads.js";
export type { Device, DType } from "./dtype.js";
export { enableGrad, isGradEnabled, noGrad } from "./grad-mode.js";
export { Generator, manualSeed } from "./random.js";
export { isTensor, Tensor } from "./tensor.js";
export * as data from "./data/index.js";
export * as nn from "./nn/index.js";
export * as optim from "./optim/index.js";
