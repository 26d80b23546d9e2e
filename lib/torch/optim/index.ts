export { Optimizer, type ParamGroup, type Params } from "./optimizer.js";
export { SGD } from "./sgd.js";
