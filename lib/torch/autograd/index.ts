export { Function, type FunctionCtx } from "./function.js";
export { grad, type GradOptions } from "./grad.js";
