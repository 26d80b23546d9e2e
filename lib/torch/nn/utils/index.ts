export { clipGradNorm_, clipGradValue_ } from "./clipping.js";
export { deepCopy } from "./deep-copy.js";
export * as rnn from "./rnn.js";
export { parametersToVector, vectorToParameters } from "./vectors.js";
