export type { Device, DType } from "./dtype.js";
export { enableGrad, isGradEnabled, noGrad } from "./grad-mode.js";
export { Generator, manualSeed } from "./random.js";
export { isTensor, Tensor } from "./tensor.js";
