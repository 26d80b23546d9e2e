import { isRecord } from "../../../support/validation/records.js";
import { warnOnce } from "../../../support/validation/warnings.js";
import { outsideScope } from "../../scope.js";
import { isTensor, type Tensor } from "../../tensor.js";
import { checkModule, Module } from "../module.js";
import { Parameter } from "../parameter.js";
import { NOT_WHOLE, shards } from "../shards.js";

export type Copy = <Value>(value: Value) => Value;

/**
 * The method of a module that has state outside its fields, such as a native object. It returns a new module with a
 * copy of that state, and `deepCopy` then copies the fields into it.
 */
export const copyHiddenState = Symbol("copyHiddenState");

interface HasHiddenState {
  [copyHiddenState](copy: Copy): Module;
}

function copyTensor(tensor: Tensor): Tensor {
  if (shards.has(tensor)) throw new TypeError(`deepCopy() cannot copy a sharded model, which ${NOT_WHOLE}.`);
  const data = tensor.detach().clone();
  if (tensor instanceof Parameter) return new Parameter(data, tensor.requiresGrad);
  data.requiresGrad = tensor.isLeaf && tensor.requiresGrad;
  return data;
}

/** Only a class's own constructor can give an object its #private members. */
function warnOfPrivateMembers(module: Module): void {
  let prototype = Object.getPrototypeOf(module) as object;
  while (prototype !== Module.prototype && !Object.hasOwn(prototype, copyHiddenState)) {
    if (/\bthis\.#/.test(String(prototype.constructor))) {
      warnOnce(
        `deepCopy() cannot copy the #private members of ${prototype.constructor.name}, so the copy will throw when ` +
          "it uses one. Make them ordinary fields, or construct a second model and call its loadStateDict().",
      );
    }
    prototype = Object.getPrototypeOf(prototype) as object;
  }
}

function emptyCopy(value: object, copy: Copy): object {
  if (Array.isArray(value)) return [];
  if (value instanceof Module) warnOfPrivateMembers(value);
  if (copyHiddenState in value) return (value as HasHiddenState)[copyHiddenState](copy);
  return Object.create(Object.getPrototypeOf(value)) as object;
}

/**
 * Python's `copy.deepcopy(model)`. It copies tensors, modules, arrays, Maps and plain objects, and tied weights stay
 * tied. Functions and other classes' instances are shared.
 *
 * @param module The model to copy.
 *
 * @example
 * const teacher = nn.utils.deepCopy(model).requiresGrad_(false);
 */
export function deepCopy<M extends Module>(module: M): M {
  checkModule("the argument of deepCopy()", module);
  const copies = new Map<unknown, unknown>();
  const copy = <Value>(value: Value): Value => {
    if (copies.has(value)) return copies.get(value) as Value;
    if (isTensor(value)) {
      copies.set(value, copyTensor(value));
    } else if (value instanceof Map && value.constructor === Map) {
      const map = new Map<unknown, unknown>();
      copies.set(value, map);
      for (const [key, member] of value) map.set(copy(key), copy(member));
    } else if (value instanceof Module || Array.isArray(value) || isRecord(value)) {
      const object = emptyCopy(value, copy) as Record<string, unknown>;
      copies.set(value, object);
      for (const [field, member] of Object.entries(value)) {
        // A read-only field, such as a TorchScript submodule, already holds its copy.
        if (!Object.hasOwn(object, field) || object[field] !== copy(member)) object[field] = copy(member);
      }
    }
    return (copies.get(value) ?? value) as Value;
  };
  return outsideScope(() => copy(module));
}
