/** A trial's job commits its checkpoints. Here they are matched with their reports, and those to keep are chosen. */
import { basename, join } from "node:path";
import { listCheckpoints } from "../../jobs/checkpoints/layout.js";
import { numberAt } from "../../support/records/values.js";
import type { Mode } from "../results/scores.js";
import type { Report } from "./reports.js";

export interface CheckpointConfig {
  /** How many checkpoints each trial keeps. Its latest is kept in any case. The default is all. */
  numToKeep?: number;
  /** Keeps the best by this metric, not the newest. */
  checkpointScoreAttribute?: string;
  /** The default is `"max"`. */
  checkpointScoreOrder?: Mode;
}

export type CheckpointAndMetrics = [checkpoint: string, metrics: Report];

/** Ray's class Trainables save apart from their reports, and only a pickle says which belongs to which. */
export const savesWithoutReports = (history: readonly Report[]): boolean =>
  history.length > 0 && history.every((report) => report.checkpoint_dir_name === undefined);

/** The checkpoints that are on disk and have a report, the oldest first. */
export function findCheckpoints(folder: string, history: readonly Report[]): CheckpointAndMetrics[] {
  const missing = new Set<unknown>(listCheckpoints(folder).map((path) => basename(path)));
  const found: CheckpointAndMetrics[] = [];
  for (let index = history.length - 1; index >= 0 && missing.size > 0; index--) {
    const report = history[index]!;
    if (missing.delete(report.checkpoint_dir_name))
      found.push([join(folder, report.checkpoint_dir_name!), report]);
  }
  return found.reverse();
}

/** Those to keep. A score that is NaN or missing is the worst, and the newer wins a tie. */
export function selectCheckpoints(
  checkpoints: CheckpointAndMetrics[],
  { numToKeep = Infinity, checkpointScoreAttribute: metric, checkpointScoreOrder }: CheckpointConfig,
): CheckpointAndMetrics[] {
  if (checkpoints.length <= numToKeep) return checkpoints;
  const score = ([, report]: CheckpointAndMetrics) => {
    const value = metric === undefined ? 0 : (numberAt(report, metric) ?? NaN);
    return Number.isNaN(value) ? -Infinity : checkpointScoreOrder === "min" ? -value : value;
  };
  const best = new Set(checkpoints.toSorted((a, b) => score(a) - score(b) || 0).slice(-numToKeep));
  return checkpoints.filter((checkpoint) => best.has(checkpoint) || checkpoint === checkpoints.at(-1));
}
