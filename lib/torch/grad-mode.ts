import { addon } from "../addon/addon.js";
import { callSynchronous } from "./synchronous.js";

function withGradMode<Result>(owner: string, enabled: boolean, fn: () => Result): Result {
  const previous = addon.isGradEnabled();
  addon.setGradEnabled(enabled);
  try {
    return callSynchronous(owner, fn);
  } finally {
    addon.setGradEnabled(previous);
  }
}

/**
 * Runs `fn` without recording operations for autograd, and returns its result. It is Python's `with
 * torch.no_grad():`.
 *
 * @param fn A synchronous function.
 *
 * @example
 * const predictions = torch.noGrad(() => model.forward(x).argmax(1));
 */
export function noGrad<Result>(fn: () => Result): Result {
  return withGradMode("noGrad()", false, fn);
}

/**
 * Runs `fn` with autograd recording, even inside `noGrad`, and returns its result.
 *
 * @param fn A synchronous function.
 *
 * @example
 * torch.noGrad(() => torch.enableGrad(() => lossOf(x)).backward());
 */
export function enableGrad<Result>(fn: () => Result): Result {
  return withGradMode("enableGrad()", true, fn);
}

export function isGradEnabled(): boolean {
  return addon.isGradEnabled();
}
