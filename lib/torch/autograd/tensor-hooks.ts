import { addon } from "../../addon/addon.js";
import { checkType } from "../../support/validation/arguments.js";
import { callSynchronous } from "../synchronous.js";
import { handleOf, isDisposed, isTensor, type Tensor } from "../tensor.js";
import { addCallback, forgetCallback } from "./callbacks.js";

export interface HookHandle extends Disposable {
  remove(): void;
}

export const hookHandle = (remove: () => void): HookHandle => ({ remove, [Symbol.dispose]: remove });

const describe = ({ dtype, shape, device }: Tensor) => `${dtype} [${shape.join(", ")}] on ${device}`;

type Hook = (grad: Tensor) => unknown;

/** Apart from `registerHook`, so that what the graph holds does not in turn hold the tensor. */
function addHook(hook: Hook): number {
  return addCallback({
    run([grad], answer) {
      const expected = describe(grad!);
      const result = callSynchronous("A hook", () => hook(grad!));
      // An arrow function returns whatever it computed last, such as what push() gave.
      if (!isTensor(result)) return answer();
      if (describe(result) !== expected)
        throw new TypeError(
          `A hook returned a tensor of ${describe(result)} in place of a gradient of ${expected}. ` +
            "To leave the gradient as it is, return nothing.",
        );
      answer([result]);
    },
  });
}

export function registerHook(tensor: Tensor, hook: Hook): HookHandle {
  checkType("the hook", hook, "function");
  if (!tensor.requiresGrad) throw new TypeError("A hook needs a tensor that requires a gradient.");
  const id = addHook(hook);
  let index: number | undefined = addon.addGradientHook(id, handleOf(tensor));
  // Any other tensor's hook goes with its graph.
  const leaf = tensor.isLeaf ? tensor : undefined;
  return hookHandle(() => {
    forgetCallback(id);
    if (leaf && !isDisposed(leaf) && leaf.isLeaf && index !== undefined)
      addon.removeGradientHook(handleOf(leaf), index);
    index = undefined;
  });
}
