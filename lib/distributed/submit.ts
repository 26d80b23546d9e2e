// Hands an operation to the addon, to run on this thread or on the group's own.

import { setImmediate as nextTurn } from "node:timers/promises";
import { markAsUntransferable } from "node:worker_threads";
import { addon } from "../addon/addon.js";
import { inBackground } from "../addon/background.js";
import type { NativeGroup, Operand } from "../addon/distributed-api.js";
import type { Operation } from "./operations.js";

const longestWithoutTurnMs = 1;
let lastTurnAt = 0;
let comingTurn: Promise<void> | undefined;

function checkFixedLength(operand: Operand): void {
  if (typeof operand !== "object" || !(operand.buffer as { resizable?: boolean }).resizable) return;
  throw new TypeError(
    "An async collective cannot borrow a resizable ArrayBuffer, which could shrink under it. " +
      "Use one of fixed length, or the Sync call.",
  );
}

/** Transferring the buffer to another thread would free its memory while the collective uses it. */
function forbidTransfer(operand: Operand): void {
  if (typeof operand === "object") markAsUntransferable(operand.buffer);
}

/** Resolves at once, but now and then waits for the event loop, so that a loop that awaits it lets timers and I/O run. */
function occasionalTurn(): Promise<void> {
  if (performance.now() - lastTurnAt < longestWithoutTurnMs) return Promise.resolve();
  return (comingTurn ??= nextTurn().then(() => {
    lastTurnAt = performance.now();
    comingTurn = undefined;
  }));
}

export function runNow(group: NativeGroup, { code, peer, output, input, extras }: Operation): void {
  addon.runCollective(group, code, peer, output, input, extras);
}

/** Takes a function, so that a bad argument rejects the promise as any other failure does. */
export function start(group: NativeGroup, makeOperation: () => Operation): Promise<void> {
  let isDone = false;
  const completion = inBackground<void>((callback) => {
    const { code, peer, output, input, extras } = makeOperation();
    checkFixedLength(output);
    checkFixedLength(input);
    isDone = !addon.startCollective(group, code, peer, output, input, extras, callback);
    if (isDone) return;
    forbidTransfer(output);
    forbidTransfer(input);
  });
  return isDone ? occasionalTurn() : completion;
}
