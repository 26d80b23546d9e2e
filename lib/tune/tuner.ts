import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { lockFolder } from "../support/records/lock.js";
import type { Config } from "../support/records/values.js";
import { toPath } from "../support/validation/path.js";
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

const DEFAULT_STORAGE_PATH = "runs";

/** Makes a folder of this name, or of the name with a number if that is taken. */
function makeNewFolder(path: string): string {
  for (let count = 1; ; count++) {
    const candidate = count === 1 ? path : `${path}_${count}`;
    if (mkdirSync(candidate, { recursive: true }) !== undefined) return candidate;
  }
}

async function startSweep(trainable: Trainable, options: TunerOptions): Promise<LoadedSweep> {
  const label = trainableName(trainable);
  const state = planSweep(label, options);
  const storagePath = toPath("storagePath", options.storagePath ?? DEFAULT_STORAGE_PATH);
  const path = options.name
    ? join(storagePath, options.name)
    : makeNewFolder(join(storagePath, `${label}_${dateLabel()}`));
  mkdirSync(path, { recursive: true });
  using _ = lockFolder(path, "sweep");
  if (hasState(path))
    throw new Error(`${path} already holds a sweep. Go on with it by Tuner.restore(), or use another name.`);
  if (isRayExperiment(path)) throw new Error(`${path} holds an experiment of Ray Tune. Use another name.`);
  await createState(path, state);
  return await runSweep(path, state, trainable, options);
}

async function resumeSweep(
  path: string,
  trainable: Trainable,
  options: RestoreOptions,
): Promise<LoadedSweep> {
  using _ = lockFolder(path, "sweep");
  const state = await readState(path);
  return await runSweep(path, state, trainable, restoreOptions(state, options));
}

/** Tries a trainable with many configs. Each trial is a `TorchDistributor` job. */
export class Tuner<Space extends object = Config> {
  readonly #trainable: Trainable;
  #options: RestoreOptions;
  #restorePath?: string;

  constructor(trainable: Trainable<NoInfer<Sampled<Space>>>, options: TunerOptions<Space> = {}) {
    this.#options = readTunerOptions(options);
    if (options.scheduler) requireGoal("ASHAScheduler", options.scheduler, options);
    this.#trainable = trainable as Trainable;
  }

  /** Whether a folder holds a sweep of ours, finished or not. */
  static canRestore(path: string | URL): boolean {
    return hasState(toPath("path", path));
  }

  /** A Tuner whose `fit()` goes on with the sweep in `path`. `options` replace the stored ones. */
  static restore<TrialConfig extends object = Config>(
    path: string | URL,
    trainable: Trainable<TrialConfig>,
    options: RestoreOptions<object> = {},
  ): Tuner<TrialConfig> {
    const folder = toPath("path", path);
    const checked = readRestoreOptions(options);
    if (!hasState(folder)) throw noSweepAt(folder);
    const tuner = new Tuner<TrialConfig>(trainable as Trainable<never> as Trainable<Sampled<TrialConfig>>);
    tuner.#options = checked;
    tuner.#restorePath = folder;
    return tuner;
  }

  /** Runs the trials. One that fails becomes a result with an `error`, and the others go on. */
  async fit(): Promise<ResultGrid<Sampled<Space>>> {
    const [trainable, options, path] = [this.#trainable, this.#options, this.#restorePath];
    checkTrainable(trainable, options.distributor?.cwd);
    return new ResultGrid(
      await (path ? resumeSweep(path, trainable, options) : startSweep(trainable, options)),
    );
  }
}
