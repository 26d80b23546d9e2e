// Frees dropped tensors, and the addon's other objects, without the event loop's help.
//
// V8 sees a tensor as a few bytes, so it would not collect in time. We watch what libtorch holds instead, and
// when that has grown by a budget, run a minor collection: it finds the temporaries of the last few steps, and
// costs the same however large the heap is. A major one follows only when the survivors have piled up.

import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { addon } from "../addon/addon.js";
import type { Handle } from "../addon/tensor-api.js";
import { afterEachRun } from "../support/system/run-state.js";

const MiB = 2 ** 20;
const largestBudget = 128 * MiB;
const worthMajorBytes = 16 * MiB;
/** So many tensors that hold so little are freed early, while they are still in the processor's cache. */
const [smallBatch, smallBatchBytes] = [512, MiB];

let budget = 8 * MiB;
let heldBytes = 0;
let tensorsSinceMinor = 0;
/** The least that was held since the last collection. */
let leastHeldBytes = 0;
let nextMajorAt = 4 * budget;
let collector: NodeJS.GCFunction | undefined;

function borrowCollector(): NodeJS.GCFunction {
  let gc = globalThis.gc;
  // The flag is shared by all threads, and another may clear it under us.
  while (!gc) {
    setFlagsFromString("--expose-gc");
    gc = runInNewContext("globalThis.gc") as typeof gc;
    if (!process.execArgv.some((flag) => /^--expose[-_]gc$/.test(flag))) setFlagsFromString("--no-expose-gc");
  }
  return gc;
}

/** Frees every tensor and native object that JavaScript can no longer reach, and returns the bytes that libtorch still holds. */
export function collectAll(): number {
  (collector ??= borrowCollector())();
  heldBytes = addon.sweep(true);
  // A major collection takes time in step with the heap, so they are rarer when the heap is large.
  nextMajorAt = 1.5 * heldBytes + 2 * budget + getHeapStatistics().used_heap_size / 8;
  leastHeldBytes = heldBytes;
  return heldBytes;
}

function collectYoung(): void {
  (collector ??= borrowCollector())({ type: "minor" });
  heldBytes = addon.sweep(false);
  tensorsSinceMinor = 0;
  leastHeldBytes = heldBytes;
  if (heldBytes < nextMajorAt) return;

  // Temporaries that outlive two minor collections need a major one. If many did, the budget is less than one step allocates.
  const outlived = heldBytes - collectAll();
  if (outlived > budget) budget = Math.min(2 * budget, largestBudget);
}

/** Runs `fn`, whose temporaries are meant to go with it, and collects if it has left enough to be worth the time. */
export function collectingAfter<Result>(fn: () => Result): Result {
  const before = addon.heldBytes();
  const result = fn();
  if (addon.heldBytes() - before > smallBatchBytes) collectYoung();
  if (heldBytes - before > worthMajorBytes) collectAll();
  return result;
}

/** Call before making a tensor, and before reading the handles that go into it. */
export function makeRoom(): void {
  const grown = heldBytes - leastHeldBytes;
  if (grown >= budget || (tensorsSinceMinor >= smallBatch && grown < smallBatchBytes)) collectYoung();
}

/** Call before making a native object that is not a tensor. No `watch` reports its size, so this asks. */
export function makeRoomForObject(): void {
  heldBytes = addon.heldBytes();
  leastHeldBytes = Math.min(leastHeldBytes, heldBytes);
  makeRoom();
}

export function watch(handle: Handle, owner: object): void {
  heldBytes = addon.watchTensor(handle, owner);
  tensorsSinceMinor++;
  leastHeldBytes = Math.min(leastHeldBytes, heldBytes);
}

/** Runs `allocate`, and once more after a collection if memory ran out: dropped tensors may be holding it. */
export function retryingOutOfMemory<Result>(allocate: () => Result): Result {
  try {
    return allocate();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_OUT_OF_MEMORY") throw error;
    collectAll();
    return allocate();
  }
}

// An idle rank runs no code, so it would hold its last run's tensors until the next.
afterEachRun(() => addon.heldBytes() >= budget && collectAll());

// A program that has stopped making tensors gets its memory back after V8's own collections.
const afterCollection = new FinalizationRegistry<undefined>(() => {
  heldBytes = addon.sweep(true);
  afterCollection.register({}, undefined);
});
afterCollection.register({}, undefined);
