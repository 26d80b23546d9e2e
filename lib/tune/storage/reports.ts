import { join } from "node:path";
import { readLines } from "../../support/records/json-files.js";
import { type Config, flatten } from "../../support/records/values.js";
import { isRecord } from "../../support/validation/records.js";
import { TrialFile } from "./names.js";

/** The metrics of one call of `report()`, with those that a sweep adds under Ray Tune's names. */
export interface Report {
  [metric: string]: unknown;
  /** Counts a trial's reports from 1. A trial that resumes counts on from its checkpoint. */
  training_iteration?: number;
  time_total_s?: number;
  checkpoint_dir_name?: string | null;
  done?: boolean;
}

/** What we or Ray add to each report. */
const BUILT_IN = new Set([
  "checkpoint_dir_name",
  "date",
  "done",
  "experiment_tag",
  "hostname",
  "iterations_since_restore",
  "node_ip",
  "pid",
  "should_checkpoint",
  "time_since_restore",
  "time_this_iter_s",
  "time_total_s",
  "timestamp",
  "training_iteration",
  "trial_id",
]);

/** The config that gave a report. Ray's population based training changes a trial's, even after its last report. */
export function configOf(report: Report | undefined): Config | undefined {
  return isRecord(report?.config) ? report.config : undefined;
}

export function flatMetrics(report: Report): Map<string, unknown> {
  const { config: _config, ...metrics } = report;
  return flatten(metrics);
}

/** Only what the trainable reported. */
export function ownMetrics(report: Report): Map<string, unknown> {
  const flat = flatMetrics(report);
  for (const key of BUILT_IN) flat.delete(key);
  return flat;
}

export async function readReports(folder: string): Promise<Report[]> {
  const history: Report[] = [];
  await readLines(join(folder, TrialFile.reports), (report) => {
    // Every line repeats the config. One copy will do, for as long as it stays the same.
    const previous = history.at(-1)?.config;
    if (previous && sameData(previous, report.config)) report.config = previous;
    history.push(report);
  });
  return history;
}

/** Several times as fast as `isDeepStrictEqual`, since it knows only JSON. */
function sameData(a: unknown, b: unknown): boolean {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return Object.is(a, b);
  const keys = Object.keys(a);
  if (Array.isArray(a) !== Array.isArray(b) || keys.length !== Object.keys(b).length) return false;
  return keys.every((key) => sameData((a as Config)[key], (b as Config)[key]));
}
