/** A job's record: the files that `logDir` and a background job keep. docs/background-jobs.md describes them. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ErrorRecord, fromErrorRecord, toErrorRecord } from "../../../protocol/error-file.js";
import type { Metrics } from "../../../protocol/metrics.js";
import { writeSmallFileSync } from "../../../support/records/atomic.js";
import { readObject, toLine } from "../../../support/records/json-files.js";
import type { Config } from "../../../support/records/values.js";
import type { LogEvent } from "../events.js";
import { fromPlainFailure, type PlainFailure, toPlainFailure } from "../outcome.js";
import type { JobState } from "../status/status.js";
import { TrainingError } from "../training-error.js";

const VERSION = 1;

export const RecordFile = { header: "job.json", events: "events.jsonl", outcome: "outcome.json" } as const;

/** All times are in epoch milliseconds. */
export interface Header {
  id: string;
  name?: string;
  /** What it runs, for a person to read. */
  command: string;
  config?: Config;
  time: number;
  /** Where the modules of a function's result are found. */
  projectRoot?: string;
  /** Of a background job: the batch job that holds its driver. */
  slurmJob?: string;
}

export type RecordedEvent = { time: number } & (
  | { type: "start"; restartCount: number }
  | ({ type: "log" } & LogEvent)
  /** `bigints` has the paths of those integers among the metrics that were bigints. */
  | { type: "report"; rank: number; metrics: Metrics; bigints?: string[][]; checkpoint?: string }
  | { type: "restart"; restartCount: number; failure: PlainFailure }
  | { type: "notice"; message: string }
);

export interface RecordedOutcome {
  state: Extract<JobState, "succeeded" | "failed" | "cancelled">;
  time: number;
  failure?: PlainFailure;
  /** In place of `failure`, for what is no `TrainingError`. */
  error?: ErrorRecord;
}

export const hasRecord = (folder: string): boolean => existsSync(join(folder, RecordFile.header));

export function writeHeader(folder: string, header: Header): void {
  writeSmallFileSync(join(folder, RecordFile.header), toLine({ version: VERSION, ...header }));
}

export async function readHeader(folder: string): Promise<Header> {
  const path = join(folder, RecordFile.header);
  const header = await readObject(path);
  if (typeof header?.version === "number" && header.version > VERSION)
    throw new Error(
      `${path} has version ${header.version} of its format, and this is a reader of version ${VERSION}. ` +
        "Upgrade torch-distributor.",
    );
  if (header?.version !== VERSION || typeof header.id !== "string" || typeof header.time !== "number")
    throw new Error(`${path} does not have the version, id and time of a job.`);
  return header as unknown as Header;
}

export function outcomeOfFailure(error: unknown): RecordedOutcome {
  const time = Date.now();
  if (!(error instanceof TrainingError)) return { state: "failed", time, error: toErrorRecord(error) };
  const failure = { ...toPlainFailure(error), ranks: error.ranks };
  return { state: error.reason === "aborted" ? "cancelled" : "failed", time, failure };
}

export function errorOf({ failure, error }: RecordedOutcome): Error | undefined {
  return failure ? fromPlainFailure(failure) : error && fromErrorRecord(error);
}

export function writeOutcome(folder: string, outcome: RecordedOutcome): void {
  writeSmallFileSync(join(folder, RecordFile.outcome), toLine(outcome));
}

export async function readOutcome(folder: string): Promise<RecordedOutcome | undefined> {
  const path = join(folder, RecordFile.outcome);
  const outcome = await readObject(path);
  if (outcome && !["succeeded", "failed", "cancelled"].includes(outcome.state as string))
    throw new Error(`${path} does not have the state in which a job ended.`);
  return outcome as RecordedOutcome | undefined;
}
