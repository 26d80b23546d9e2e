/** Which checkpoints stay. */
import { basename } from "node:path";
import type { CheckpointConfig } from "../../protocol/messages.js";
import { type Check, checkString, choiceOf, integerFrom } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import type { Storage } from "./storage.js";

export const CHECKPOINT_CHECKS: Record<keyof CheckpointConfig, Check> = {
  numToKeep: integerFrom(1),
  checkpointScoreAttribute: checkString,
  checkpointScoreOrder: choiceOf(["min", "max"]),
};

export const checkCheckpointConfig: Check = (name, value) => readOptions(name, value, CHECKPOINT_CHECKS);

/** Those to keep, of `checkpoints` with the oldest first. A score that is NaN or missing is the worst, and the newer wins a tie. */
export function selectCheckpoints<Checkpoint>(
  checkpoints: Checkpoint[],
  { numToKeep = Infinity, checkpointScoreAttribute: metric, checkpointScoreOrder }: CheckpointConfig,
  scoreOf: (checkpoint: Checkpoint, metric: string) => number | undefined,
): Checkpoint[] {
  if (checkpoints.length <= numToKeep) return checkpoints;
  const score = (checkpoint: Checkpoint) => {
    const value = metric === undefined ? 0 : (scoreOf(checkpoint, metric) ?? NaN);
    return Number.isNaN(value) ? -Infinity : checkpointScoreOrder === "min" ? -value : value;
  };
  const best = new Set(checkpoints.toSorted((a, b) => score(a) - score(b) || 0).slice(-numToKeep));
  return checkpoints.filter((checkpoint) => best.has(checkpoint) || checkpoint === checkpoints.at(-1));
}

/** `kept` are names, paths or URLs. */
export async function removeCheckpointsExcept(storage: Storage, kept: readonly string[]): Promise<void> {
  const names = new Set(kept.map((path) => basename(path)));
  for (const name of await storage.checkpoints()) if (!names.has(name)) await storage.remove(name);
}
