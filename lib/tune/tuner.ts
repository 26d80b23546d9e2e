import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../support/records/values.js";
import { packageRoot } from "../support/system/package.js";
import { ownNodeEnvironment } from "../support/system/runtime.js";
import { isS3Url, joinLocation, toLocation } from "../support/validation/path.js";
import { readRestoreOptions, readTunerOptions, type RestoreOptions, type TunerOptions } from "./options.js";
import { requireGoal } from "./results/goal.js";
import { ResultGrid } from "./results/grid.js";
import { type LoadedSweep, noSweepAt } from "./results/load.js";
import { runSweep } from "./running/sweep.js";
import { checkTrainable, type Trainable, trainableName } from "./running/trainable.js";
import { planSweep, restoreOptions } from "./settings.js";
import type { Sampled } from "./space/domains.js";
import { dateLabel } from "./storage/names.js";
import { isRayExperiment } from "./storage/ray.js";
import { createState, hasState, readState } from "./storage/state.js";
import { openSweepFolder } from "./storage/sweep-folder.js";

const DEFAULT_STORAGE_PATH = "runs";

/** A folder of this name, or of the name with a number if that is taken. In S3, nothing reserves a name but chance. */
function makeNewFolder(location: string): string {
  if (isS3Url(location)) return `${location}_${randomBytes(3).toString("hex")}`;
  for (let count = 1; ; count++) {
    const candidate = count === 1 ? location : `${location}_${count}`;
    if (mkdirSync(candidate, { recursive: true }) !== undefined) return candidate;
  }
}

async function startSweep(trainable: Trainable, options: TunerOptions): Promise<LoadedSweep> {
  const label = trainableName(trainable);
  const state = planSweep(label, options);
  const storagePath = toLocation("storagePath", options.storagePath ?? DEFAULT_STORAGE_PATH);
  const location = options.name
    ? joinLocation(storagePath, options.name)
    : makeNewFolder(joinLocation(storagePath, `${label}_${dateLabel()}`));
  await using folder = await openSweepFolder(location, "write");
  if (hasState(folder.path))
    throw new Error(
      `${location} already holds a sweep. Go on with it by Tuner.restore(), or use another name.`,
    );
  if (isRayExperiment(folder.path))
    throw new Error(`${location} holds an experiment of Ray Tune. Use another name.`);
  await createState(folder.path, state);
  await folder.save();
  return await runSweep(folder, state, trainable, options);
}

async function resumeSweep(
  location: string,
  trainable: Trainable,
  options: RestoreOptions,
): Promise<LoadedSweep> {
  await using folder = await openSweepFolder(location, "write");
  if (!hasState(folder.path)) throw noSweepAt(folder);
  const state = await readState(folder.path);
  return await runSweep(folder, state, trainable, restoreOptions(state, options));
}

/** In a process of its own, since the AWS SDK cannot block. */
function hasStateInS3(url: string): boolean {
  const probe = join(packageRoot, "dist/tune/storage/s3-probe.js");
  const env = { ...ownNodeEnvironment(), NODE_OPTIONS: undefined };
  const output = execFileSync(process.execPath, [probe, url], { env, encoding: "utf8", stdio: "pipe" });
  const { found, error } = JSON.parse(output) as { found: boolean; error?: string };
  if (error !== undefined) throw new Error(error);
  return found;
}

/**
 * Runs a sweep: tries a training function with many configs. Each try, or trial, is a `TorchDistributor` job.
 *
 * @param trainable A function that gets a trial's config and calls `report()`. It may also be `{ module, export }`,
 *   or the path of a Node or Python file.
 * @param options The configs to try, the metric that scores them, and how each trial runs.
 *
 * @example
 * const grid = await new Tuner(async ({ lr }) => report({ loss: (lr - 0.01) ** 2 }), {
 *   paramSpace: { lr: loguniform(1e-4, 1e-1) },
 *   numSamples: 8,
 *   metric: "loss",
 *   mode: "min",
 * }).fit();
 * console.log(grid.getBestResult().config);
 */
export class Tuner<Space extends object = Config> {
  readonly #trainable: Trainable;
  #options: RestoreOptions;
  #restorePath?: string;

  constructor(trainable: Trainable<NoInfer<Sampled<Space>>>, options: TunerOptions<Space> = {}) {
    this.#options = readTunerOptions(options);
    if (options.scheduler) requireGoal("ASHAScheduler", options.scheduler, options);
    this.#trainable = trainable as Trainable;
  }

  /**
   * Whether a folder holds a sweep of ours, finished or not.
   *
   * @param path The sweep's folder or S3 URL: `name` inside `storagePath`.
   */
  static canRestore(path: string | URL): boolean {
    const location = toLocation("path", path);
    return isS3Url(location) ? hasStateInS3(location) : hasState(location);
  }

  /**
   * Makes a Tuner whose `fit()` goes on with a sweep that was interrupted. Finished trials are not run again.
   *
   * @param path The sweep's folder or S3 URL.
   * @param trainable The same as before, since a sweep stores no code.
   * @param options Replace the stored ones, and say what to do with unfinished and failed trials.
   *
   * @example
   * if (Tuner.canRestore("runs/first")) await Tuner.restore("runs/first", trainable).fit();
   */
  static restore<TrialConfig extends object = Config>(
    path: string | URL,
    trainable: Trainable<TrialConfig>,
    options: RestoreOptions<object> = {},
  ): Tuner<TrialConfig> {
    const folder = toLocation("path", path);
    const checked = readRestoreOptions(options);
    if (!isS3Url(folder) && !hasState(folder)) throw noSweepAt({ path: folder, location: folder });
    const tuner = new Tuner<TrialConfig>(trainable as Trainable<never> as Trainable<Sampled<TrialConfig>>);
    tuner.#options = checked;
    tuner.#restorePath = folder;
    return tuner;
  }

  /**
   * Runs the trials. One that fails becomes a result with an `error`, and the others go on.
   *
   * @returns The result of every trial.
   */
  async fit(): Promise<ResultGrid<Sampled<Space>>> {
    const [trainable, options, path] = [this.#trainable, this.#options, this.#restorePath];
    checkTrainable(trainable, options.distributor?.cwd);
    return new ResultGrid(
      await (path ? resumeSweep(path, trainable, options) : startSweep(trainable, options)),
    );
  }
}
