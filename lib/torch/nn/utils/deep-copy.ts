import { isRecord } from "../../../support/validation/records.js";
import { outsideScope } from "../../scope.js";
import { isTensor } from "../../tensor.js";
import { checkModule, Module } from "../module.js";
import { Parameter } from "../parameter.js";

/** Python's `copy.deepcopy(model)`. Tied weights stay tied; functions and other classes' instances are shared. */
export function deepCopy<M extends Module>(module: M): M {
  checkModule("the argument of deepCopy()", module);
  const copies = new Map<unknown, unknown>();
  const copy = (value: unknown): unknown => {
    if (copies.has(value)) return copies.get(value);
    if (isTensor(value)) {
      const data = value.detach().clone();
      copies.set(value, value instanceof Parameter ? new Parameter(data, value.requiresGrad) : data);
    } else if (value instanceof Module || Array.isArray(value) || isRecord(value)) {
      const twin = (Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value))) as Record<
        string,
        unknown
      >;
      copies.set(value, twin);
      for (const [field, member] of Object.entries(value)) twin[field] = copy(member);
    }
    return copies.get(value) ?? value;
  };
  return outsideScope(() => copy(module) as M);
}
