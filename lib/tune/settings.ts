/** From a Tuner's options to the state that is stored, and back. */
import { randomBytes, randomInt } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { parseJson, stringifyJson } from "../support/records/json.js";
import { ASHAScheduler } from "./asha.js";
import { readRestoreOptions, type RestoreOptions, type TunerOptions } from "./options.js";
import { expandSpace } from "./space/expand.js";
import { dateLabel, trialFolderName, variedKeys } from "./storage/names.js";
import type { Settings, State, TrialState } from "./storage/state.js";

/** A job's other options name paths, hosts and variables, which may be secret or wrong after a move. */
const STORABLE = [
  "numProcesses",
  "useGpu",
  "maxRestarts",
  "reuseRanks",
  "timeoutMs",
  "shutdownTimeoutMs",
  "hostTimeoutMs",
  "stdio",
];

const asStored = (value: unknown) => parseJson(stringifyJson(value));
const definedEntries = (options: object) =>
  Object.entries(options).filter(([, value]) => value !== undefined);

function toSettings(options: TunerOptions): Settings {
  const { metric, mode, numSamples = 1, seed = randomInt(2 ** 32), stop, scheduler } = options;
  const { maxConcurrentTrials, maxFailures, checkpointConfig } = options;
  const distributor = { ...options.distributor, signal: undefined };
  const isStorable = definedEntries(distributor).every(([name]) => STORABLE.includes(name));
  return {
    seed,
    numSamples,
    metric,
    mode,
    maxConcurrentTrials,
    maxFailures,
    checkpointConfig,
    scheduler,
    stop: typeof stop === "function" ? undefined : stop,
    distributor: isStorable ? distributor : undefined,
    notStored: [...(typeof stop === "function" ? ["stop"] : []), ...(isStorable ? [] : ["distributor"])],
  };
}

/** Draws every trial's config. `label` starts the names of their folders. */
export function planSweep(label: string, options: TunerOptions): State {
  const settings = toSettings(options);
  const configs = expandSpace(options.paramSpace ?? {}, settings.numSamples, settings.seed);
  const [prefix, keys, date] = [randomBytes(3).toString("hex").slice(0, 5), variedKeys(configs), dateLabel()];
  const trials = configs.map((config, index): TrialState => {
    const id = `${prefix}_${String(index).padStart(5, "0")}`;
    const folder = trialFolderName(`${label}_${id}_${index}`, config, keys, date);
    return { id, folder, config, status: "PENDING", failures: 0 };
  });
  return { settings, trials };
}

function checkUnchanged({ settings, trials }: State, given: RestoreOptions): void {
  const refusal = (name: string, was = "") =>
    new Error(
      `A restored sweep cannot change its ${name}${was}. Leave that option out, or start a new sweep.`,
    );
  for (const name of ["seed", "numSamples", "metric", "mode"] as const) {
    const [now, was] = [given[name], settings[name]];
    if (now !== undefined && was !== undefined && now !== was)
      throw refusal(name, ` from ${JSON.stringify(was)}`);
  }
  if (!given.paramSpace) return;
  const configs = asStored(expandSpace(given.paramSpace, settings.numSamples, settings.seed));
  if (
    !isDeepStrictEqual(
      configs,
      trials.map(({ config }) => config),
    )
  )
    throw refusal("paramSpace");
}

/** The stored options, under those that were given to `Tuner.restore()`. */
export function restoreOptions(state: State, given: RestoreOptions): RestoreOptions {
  const { notStored, scheduler, ...stored } = state.settings;
  checkUnchanged(state, given);
  const missing = notStored.filter((name) => given[name as keyof RestoreOptions] === undefined);
  if (missing.length > 0) {
    throw new TypeError(
      `Pass ${missing.join(" and ")} to Tuner.restore() again. A sweep stores no code, and no option that may hold a secret.`,
    );
  }
  // The folder may be someone else's, so its options must not be able to name a program or set a variable.
  const distributor = definedEntries(stored.distributor ?? {}).filter(([name]) => STORABLE.includes(name));
  const options = {
    ...stored,
    distributor: Object.fromEntries(distributor),
    scheduler: scheduler && new ASHAScheduler(scheduler),
    ...Object.fromEntries(definedEntries(given)),
  };
  return readRestoreOptions(options);
}
