import { setImmediate as nextTurn } from "node:timers/promises";
import { markAsUntransferable } from "node:worker_threads";
import { addon } from "../addon/addon.js";
import type { NativeGroup, Operand } from "../addon/distributed-api.js";
import type { Call } from "./calls.js";

const longestRunMs = 1;
let lastTurnAt = 0;

function checkFixedLength(operand: Operand): void {
  if (typeof operand !== "object" || !(operand.buffer as { resizable?: boolean }).resizable) return;
  throw new TypeError(
    "An async collective cannot borrow a resizable ArrayBuffer, which could shrink under it. " +
      "Use one of fixed length, or the Sync call.",
  );
}

/** Transferring the buffer would free its memory under the collective. */
function pin(operand: Operand): void {
  if (typeof operand === "object") markAsUntransferable(operand.buffer);
}

/** Awaits native work, and points its error at the caller's line, not at the thread that made it. */
export async function completion<Result>(work: Promise<Result>): Promise<Result> {
  try {
    return await work;
  } catch (error) {
    Error.captureStackTrace(error as Error);
    throw error;
  }
}

export function runNow(group: NativeGroup, { code, peer, output, input, extras }: Call): void {
  addon.runCollective(group, code, peer, output, input, extras);
}

export function start(
  group: NativeGroup,
  { code, peer, output, input, extras }: Call,
): Promise<void> | undefined {
  checkFixedLength(output);
  checkFixedLength(input);
  const work = addon.startCollective(group, code, peer, output, input, extras);
  if (work) {
    pin(output);
    pin(input);
    return completion(work);
  }
  // A small collective is done already. A loop of them must still let timers and I/O run.
  if (performance.now() - lastTurnAt < longestRunMs) return undefined;
  return nextTurn().then(() => void (lastTurnAt = performance.now()));
}
