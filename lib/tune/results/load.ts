import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromErrorRecord } from "../../protocol/error-file.js";
import { joinLocation } from "../../support/validation/path.js";
import { TrialFile } from "../storage/names.js";
import { findRayTrials, type FoundTrial, isRayExperiment } from "../storage/ray.js";
import { configOf, readReports } from "../storage/reports.js";
import { hasState, readState } from "../storage/state.js";
import { checkpointsAt, openSweepFolder, type SweepFolder } from "../storage/sweep-folder.js";
import type { Goal } from "./goal.js";
import { loadJobs } from "./jobs.js";
import { Result } from "./result.js";

export interface LoadedSweep {
  path: string;
  goal: Goal;
  results: Result[];
  /** The trials that were ended before they had run as long as others. */
  stoppedEarly?: ReadonlySet<Result>;
  /** The folder holds the records of jobs, and no sweep. */
  isOfJobs?: boolean;
}

const isFolder = (path: string) => existsSync(path) && statSync(path).isDirectory();

/** The usual mistake is a path one level too high or too low. */
export function noSweepAt({ path, location }: Pick<SweepFolder, "path" | "location">): Error {
  if (!isFolder(path)) return new Error(`There is no folder at ${path}.`);
  const isTrial = existsSync(join(path, TrialFile.reports));
  const isSweep = (folder: string) => hasState(folder) || existsSync(join(folder, "tuner.pkl"));
  if (isRayExperiment(path))
    return new Error(`${location} holds an experiment of Ray Tune, and no sweep of ours.`);
  const inner = readdirSync(path).findLast((name) => isSweep(join(path, name)));
  const meant = isTrial ? dirname(location) : inner && joinLocation(location, inner);
  const advice = meant ? `Did you mean ${meant}?` : "Pass the storagePath of a sweep, joined with its name.";
  return new Error(`There is no sweep in ${location}. ${advice}`);
}

export async function loadResult(
  sweep: SweepFolder,
  trial: FoundTrial,
  goal: Goal,
  error?: Error,
): Promise<Result> {
  const path = joinLocation(sweep.location, trial.folder);
  const history = await readReports(join(sweep.path, trial.folder));
  const last = history.at(-1) ?? {};
  const status = trial.status ?? (last.done ? "TERMINATED" : trial.error ? "ERROR" : "PENDING");
  const record = trial.error ?? {
    name: "Error",
    message: `The trial failed, and left no cause in ${TrialFile.errors}.`,
  };
  const facts = {
    trialId: trial.id ?? (typeof last.trial_id === "string" ? last.trial_id : trial.folder),
    config: configOf(last) ?? trial.config ?? {},
    error: status === "ERROR" ? (error ?? fromErrorRecord(record)) : undefined,
  };
  return new Result({ ...facts, status, history, path, checkpoints: await checkpointsAt(path) }, goal);
}

function findStoppedEarly(trials: FoundTrial[], results: Result[]): Set<Result> {
  const lengthOf = ({ metrics }: Result) => metrics.training_iteration ?? 0;
  const longest = results.reduce((most, result) => Math.max(most, lengthOf(result)), 0);
  // Ray's trials, and ours where sweep.jsonl does not say, show a stop only in their last report.
  const wasStopped = ({ status, history }: Result, index: number) =>
    status === "TERMINATED" && (trials[index]!.stopped ?? history.at(-1)?.done);
  return new Set(results.filter((result, index) => wasStopped(result, index) && lengthOf(result) < longest));
}

export async function loadSweep(location: string, given: Goal): Promise<LoadedSweep> {
  await using folder = await openSweepFolder(location, "read");
  const { path } = folder;
  if (!isFolder(path)) throw noSweepAt(folder);
  const state = hasState(path) ? await readState(path) : undefined;
  const trials = state?.trials ?? (await findRayTrials(path));
  if (trials.length === 0) {
    const jobs = await loadJobs(path, given);
    if (jobs.results.length === 0) throw noSweepAt(folder);
    return { path: location, goal: given, ...jobs, isOfJobs: true };
  }
  const { metric = state?.settings.metric, mode = state?.settings.mode } = given;
  const goal = { metric, mode };
  const results: Result[] = [];
  for (const trial of trials) results.push(await loadResult(folder, trial, goal));
  return { path: location, goal, results, stoppedEarly: findStoppedEarly(trials, results) };
}
