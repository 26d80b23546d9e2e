import { callSynchronous } from "./synchronous.js";
import { isTensor, recordNewTensors, type Tensor } from "./tensor.js";

/** `root`, and the objects in its fields, arrays, Maps and Sets at any depth. */
export function reachableFrom(root: unknown): Set<unknown> {
  const reached = new Set([root]);
  for (const value of reached) {
    if (typeof value !== "object" || value === null || isTensor(value) || ArrayBuffer.isView(value)) continue;
    const members = value instanceof Map || value instanceof Set ? value.values() : Object.values(value);
    for (const member of members) if (typeof member === "object") reached.add(member);
  }
  return reached;
}

/**
 * Frees temporary tensors at once, without waiting for the garbage collector. It runs `fn`, and then disposes every
 * tensor that `fn` made, except those in its result, at any depth.
 *
 * @param fn A synchronous function, which returns whatever it means to keep.
 *
 * @example
 * const predictions = torch.scope(() => model.forward(x).softmax(1).argmax(1));
 */
export function scope<Result>(fn: () => Result): Result {
  const made: Tensor[] = [];
  const enclosing = recordNewTensors(made);
  let kept: Set<unknown> | undefined;
  try {
    const result = callSynchronous("scope()", fn);
    kept = reachableFrom(result);
    return result;
  } finally {
    recordNewTensors(enclosing);
    for (const tensor of made) {
      if (kept?.has(tensor)) enclosing?.push(tensor);
      else tensor.dispose();
    }
  }
}

/** Runs `fn` so that the tensors it makes, such as an optimizer's state, outlive any `scope` around it. */
export function outsideScope<Result>(fn: () => Result): Result {
  const enclosing = recordNewTensors(undefined);
  try {
    return fn();
  } finally {
    recordNewTensors(enclosing);
  }
}
