import { addon } from "../addon/addon.js";
import { usesRunState } from "../support/system/run-state.js";
import { checkInteger } from "../support/validation/arguments.js";

/** OpenMP ends the process if it cannot start a thread. */
const mostThreads = 1024;

/** Sets how many threads one operator may use. */
export function setNumThreads(count: number): void {
  checkInteger("the number of threads", count, 1, mostThreads);
  const before = addon.getNumThreads();
  usesRunState("setNumThreads()", () => addon.setNumThreads(before));
  addon.setNumThreads(count);
}

export function getNumThreads(): number {
  return addon.getNumThreads();
}
