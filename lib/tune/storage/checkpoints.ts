/** A trial's job commits its checkpoints. Here they are matched with their reports. */
import { basename } from "node:path";
import type { Report } from "./reports.js";

export type CheckpointAndMetrics = [checkpoint: string, metrics: Report];

/** Ray's class Trainables save apart from their reports, and only a pickle says which belongs to which. */
export const savesWithoutReports = (history: readonly Report[]): boolean =>
  history.length > 0 && history.every((report) => report.checkpoint_dir_name === undefined);

/** Those of the stored `checkpoints` that have a report, the oldest first. */
export function findCheckpoints(
  checkpoints: readonly string[],
  history: readonly Report[],
): CheckpointAndMetrics[] {
  const missing = new Map<unknown, string>(checkpoints.map((path) => [basename(path), path]));
  const found: CheckpointAndMetrics[] = [];
  for (let index = history.length - 1; index >= 0 && missing.size > 0; index--) {
    const report = history[index]!;
    const path = missing.get(report.checkpoint_dir_name);
    if (missing.delete(report.checkpoint_dir_name)) found.push([path!, report]);
  }
  return found.reverse();
}
