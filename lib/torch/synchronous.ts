import { types } from "node:util";
import { checkType } from "../support/validation/arguments.js";

function refuse(owner: string): never {
  throw new TypeError(
    `${owner} takes a synchronous function: its effect would end at the first await. ` +
      `Await outside it, and call ${owner} around each synchronous part.`,
  );
}

/** Calls `fn` on behalf of `owner`, a block whose effect lasts only until `fn` returns. */
export function callSynchronous<Result>(owner: string, fn: () => Result): Result {
  checkType(`the argument of ${owner}`, fn, "function");
  if (types.isAsyncFunction(fn)) refuse(owner);
  const result = fn();
  if (types.isPromise(result)) refuse(owner);
  return result;
}
