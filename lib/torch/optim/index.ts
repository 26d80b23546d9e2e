export { Adam, Adamax, AdamW } from "./adam.js";
export { Adadelta, Adagrad, RMSprop } from "./adaptive.js";
export { Optimizer, type ParamGroup, type Params } from "./optimizer.js";
export * as lrScheduler from "./schedulers/index.js";
export { SGD } from "./sgd.js";
