import { checkCheckpointConfig } from "../jobs/checkpoints/retention.js";
import type { CheckpointConfig } from "../protocol/messages.js";
import { type DistributorOptions, readDistributorOptions } from "../jobs/launcher/options.js";
import { asNumber, type Config, flatten } from "../support/records/values.js";
import { checkInteger, invalidArgument } from "../support/validation/arguments.js";
import {
  type Check,
  checkBoolean,
  checkSignal,
  checkString,
  choiceOf,
  integerFrom,
} from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { checkLocation } from "../support/validation/path.js";
import { isRecord } from "../support/validation/records.js";
import { ASHAScheduler } from "./asha.js";
import type { Goal } from "./results/goal.js";
import { MODES } from "./results/scores.js";
import { MAX_TRIALS } from "./space/expand.js";
import type { Report } from "./storage/reports.js";
import { isFolderName } from "./storage/state.js";

export interface TunerOptions<Space = Config> extends Goal {
  /** Plain values, grids and values to draw, nested as you like. */
  paramSpace?: Space;
  /** How often all the points of the grids are tried. The default is 1. */
  numSamples?: number;
  /** The same seed gives the same configs. The default is random. */
  seed?: number;
  /** Stops the worse trials early. */
  scheduler?: ASHAScheduler;
  /** Ends a trial when any of these metrics reaches its value, or when the function returns true. */
  stop?: Record<string, number | boolean> | ((trialId: string, report: Report) => boolean | Promise<boolean>);
  /** How often a trial that fails is tried again, from its latest checkpoint. The default is 0, and -1 is no limit. */
  maxFailures?: number;
  /** How many trials run at once. The default is as many as fit on this host's GPUs or cores, and 1 on a cluster. */
  maxConcurrentTrials?: number;
  /** Which of each trial's checkpoints are kept. The default is all. */
  checkpointConfig?: CheckpointConfig;
  /** The sweep's folder is `name` inside `storagePath`, which defaults to "runs" and may be `s3://bucket/prefix`. */
  storagePath?: string | URL;
  /** The default is the trainable's name and the time. */
  name?: string;
  /** The options of each trial's job. */
  distributor?: Omit<DistributorOptions, "storagePath" | "checkpointConfig">;
  /** False prints no progress. */
  verbose?: boolean;
  /** Ends the sweep, which can then be restored. */
  signal?: AbortSignal;
}

export interface RestoreOptions<Space = Config> extends TunerOptions<Space> {
  /** False marks the unfinished trials as terminated. The default is true. */
  resumeUnfinished?: boolean;
  /** Runs failed trials again, from their latest checkpoints. */
  resumeErrored?: boolean;
  /** Runs failed trials again from the start, in new folders. `resumeErrored` wins over it. */
  restartErrored?: boolean;
}

const TUNER_CHECKS: Record<keyof TunerOptions, Check> = {
  paramSpace(name, value) {
    if (!isRecord(value)) throw invalidArgument(name, "an object such as { lr: uniform(0, 1) }", value);
  },
  metric: checkString,
  mode: choiceOf(MODES),
  numSamples: integerFrom(1, MAX_TRIALS),
  seed: integerFrom(0),
  scheduler(name, value) {
    if (!(value instanceof ASHAScheduler)) throw invalidArgument(name, "an ASHAScheduler", value);
  },
  stop(name, value) {
    if (typeof value === "function") return;
    if (
      isRecord(value) &&
      [...flatten(value).values()].every((limit) => !Number.isNaN(asNumber(limit) ?? NaN))
    )
      return;
    throw invalidArgument(name, "a function, or numbers such as { training_iteration: 10 }", value);
  },
  maxFailures: (name, value) => (value === Infinity ? undefined : checkInteger(name, value, -1)),
  maxConcurrentTrials: integerFrom(1),
  checkpointConfig: checkCheckpointConfig,
  storagePath: checkLocation,
  name(name, value) {
    if (!isFolderName(value)) throw invalidArgument(name, "the name of a folder, without a slash", value);
  },
  distributor(_, value) {
    const options = readDistributorOptions(value as DistributorOptions);
    for (const name of ["storagePath", "checkpointConfig"] as const)
      if (options[name] !== undefined)
        throw new TypeError(
          `Each trial keeps its checkpoints in its own folder. Give ${name} to the Tuner itself.`,
        );
    return options;
  },
  verbose: checkBoolean,
  signal: checkSignal,
};

const RESTORE_CHECKS: Record<keyof RestoreOptions, Check> = {
  ...TUNER_CHECKS,
  resumeUnfinished: checkBoolean,
  resumeErrored: checkBoolean,
  restartErrored: checkBoolean,
};

export const readTunerOptions = (options: object): TunerOptions =>
  readOptions("Tuner", options, TUNER_CHECKS);
export const readRestoreOptions = (options: object): RestoreOptions =>
  readOptions("Tuner.restore()", options, RESTORE_CHECKS);
