/** The records of jobs, read as the trials of a sweep. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import {
  errorOf,
  hasRecord,
  readHeader,
  readOutcome,
  type RecordedEvent,
  RecordFile,
} from "../../jobs/launcher/record/format.js";
import { readLines } from "../../support/records/json-files.js";
import { isLocked } from "../../support/records/lock.js";
import { isRecord } from "../../support/validation/records.js";
import type { Report } from "../storage/reports.js";
import type { Goal } from "./goal.js";
import { Result } from "./result.js";

/** Those of the lowest rank that reported, with the counters that a sweep adds. */
async function readHistory(folder: string, startTime: number): Promise<Report[]> {
  let [rank, history]: [number, Report[]] = [Infinity, []];
  await readLines(join(folder, RecordFile.events), (entry) => {
    const event = entry as RecordedEvent;
    if (event.type !== "report" || !isRecord(event.metrics) || event.rank > rank) return;
    if (event.rank < rank) [rank, history] = [event.rank, []];
    history.push({
      ...event.metrics,
      training_iteration: history.length + 1,
      time_total_s: (event.time - startTime) / 1000,
    });
  });
  return history;
}

async function loadJob(
  path: string,
  goal: Goal,
): Promise<{ time: number; isCancelled: boolean; result: Result }> {
  const { id, name, config = {}, time } = await readHeader(path);
  const isRunning = isLocked(path);
  const outcome = await readOutcome(path);
  const error = outcome
    ? errorOf(outcome)
    : isRunning
      ? undefined
      : new Error("Its driver ended without an outcome.");
  const isCancelled = outcome?.state === "cancelled";
  const facts = {
    trialId: name === undefined ? id : `${name} (${id})`,
    status: error && !isCancelled ? "ERROR" : outcome ? "TERMINATED" : "RUNNING",
    error: isCancelled ? undefined : error,
  } as const;
  return {
    time,
    isCancelled,
    result: new Result(
      { ...facts, config, history: await readHistory(path, time), path, checkpoints: [] },
      goal,
    ),
  };
}

/** `folder` is a `logDir`, or one job's folder in it. The oldest job comes first. */
export async function loadJobs(
  folder: string,
  goal: Goal,
): Promise<{ results: Result[]; stoppedEarly: Set<Result> }> {
  const folders = hasRecord(folder)
    ? [folder]
    : readdirSync(folder)
        .map((name) => join(folder, name))
        .filter(hasRecord);
  const jobs = [];
  for (const path of folders) jobs.push(await loadJob(path, goal));
  jobs.sort((a, b) => a.time - b.time);
  return {
    results: jobs.map(({ result }) => result),
    stoppedEarly: new Set(jobs.flatMap(({ isCancelled, result }) => (isCancelled ? result : []))),
  };
}
