import { addon } from "../addon/addon.js";
import { operator } from "./dispatch/operator.js";
import { camelCase } from "./dispatch/signature.js";
import type { Tensor } from "./tensor.js";

type RawCall = <Result = Tensor>(...args: unknown[]) => Result;

/** Picks an overload from its arguments. Each overload is also a property: `.Tensor`, `.out`, `.default`. */
export type RawOperator = RawCall & Record<string, RawCall>;

function rawOperator(name: string): RawOperator {
  const overloads = addon
    .operatorSchemas(name)
    .map(({ overload }) => [overload || "default", operator(name, (schema) => schema.overload === overload)]);
  return Object.assign(operator(name), Object.fromEntries(overloads)) as RawOperator;
}

function allOperators(): Record<string, RawOperator> {
  const operators = Object.create(null) as Record<string, RawOperator>;
  for (const name of addon.operatorNames()) {
    let bound: RawOperator | undefined;
    const get = () => (bound ??= rawOperator(name));
    for (const key of new Set([name, camelCase(name)])) {
      Object.defineProperty(operators, key, { get, enumerable: key === name });
    }
  }
  return operators;
}

let aten: Record<string, RawOperator> | undefined;

export const ops = {
  /**
   * Every operator of the installed libtorch, by its own name or in camelCase. It is outside the compatibility
   * promise, and some of its kernels trust their arguments: a wrong call can crash the process.
   */
  get aten(): Record<string, RawOperator> {
    return (aten ??= allOperators());
  },
};
