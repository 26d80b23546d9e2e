// Promises for the work that the addon does on its own threads. native/napi/background.hpp is the other half.
//
// A training loop may start such work and never let the event loop turn. Node would then keep every result, and the
// arguments of every `async` function that awaits one. So each new piece of work first settles those that have
// finished, and callers return these promises as they are, with no `await` or `then` of their own.

import { addon } from "./addon.js";
import type { Callback } from "./distributed-api.js";

/**
 * Calls `start`, which passes its argument to the addon. The promise gives what `convert` makes of the result, and
 * is also rejected if either function throws.
 */
export function inBackground<Result>(start: (callback: Callback<Result>) => unknown): Promise<Result>;
export function inBackground<Raw, Result>(
  start: (callback: Callback<Raw>) => unknown,
  convert: (raw: Raw) => Result,
): Promise<Result>;
export function inBackground(
  start: (callback: Callback<unknown>) => unknown,
  convert?: (raw: unknown) => unknown,
): Promise<unknown> {
  addon.runFinishedCallbacks();
  return new Promise((resolve) => void start(callbackFor(resolve, convert)));
}

/** A function of its own, so that the callback does not keep `start` alive, and through it the caller's tensors. */
function callbackFor(resolve: (value: unknown) => void, convert = (raw: unknown) => raw): Callback<unknown> {
  return (error, raw) => {
    try {
      resolve(error ? rejectionWithCaller(error) : convert(raw));
    } catch (failure) {
      resolve(Promise.reject(failure));
    }
  };
}

/** Gives the error a stack that names whoever awaits it. The one that it came with is empty. */
async function rejectionWithCaller(error: Error): Promise<never> {
  // V8 can follow the chain of promises to the caller once `resolve` has linked them, which takes two microtasks.
  await Promise.resolve().then();
  Error.captureStackTrace(error, rejectionWithCaller);
  throw error;
}
