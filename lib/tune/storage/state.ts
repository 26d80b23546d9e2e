/**
 * sweep.jsonl. Its first line has the version and the settings. Each later line has a trial's `id`, with all its
 * fields the first time and with those that changed after that, so an update costs the same in a sweep of any size.
 */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { DistributorOptions } from "../../jobs/launcher/options.js";
import type { ErrorRecord } from "../../protocol/error-file.js";
import type { CheckpointConfig } from "../../protocol/messages.js";
import { writeSmallFile } from "../../support/records/atomic.js";
import { LineWriter, readLines, toLine } from "../../support/records/json-files.js";
import type { Config } from "../../support/records/values.js";
import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import type { ASHAOptions } from "../asha.js";
import type { Mode } from "../results/scores.js";

const VERSION = 1;
export const STATE_FILE = "sweep.jsonl";

export const STATUSES = ["PENDING", "RUNNING", "TERMINATED", "ERROR"] as const;
export type TrialStatus = (typeof STATUSES)[number];

export interface TrialState {
  id: string;
  /** A name inside the sweep's folder, which may therefore move. */
  folder: string;
  config: Config;
  status: TrialStatus;
  failures: number;
  error?: ErrorRecord | null;
  /** Whether the sweep ended it, and not its own return. */
  stopped?: boolean;
}

export interface Settings {
  seed: number;
  numSamples: number;
  metric?: string;
  mode?: Mode;
  maxConcurrentTrials?: number;
  maxFailures?: number;
  stop?: Record<string, number | boolean>;
  scheduler?: ASHAOptions;
  checkpointConfig?: CheckpointConfig;
  distributor?: DistributorOptions;
  /** The options that held code or may have held secrets, and that a restore needs again. */
  notStored: string[];
}

export interface State {
  settings: Settings;
  trials: TrialState[];
}

export const hasState = (folder: string): boolean => existsSync(join(folder, STATE_FILE));

export const isFolderName = (name: unknown): name is string =>
  typeof name === "string" &&
  name === basename(name) &&
  !["", ".", ".."].includes(name) &&
  !name.includes("\0");

const FIELD_TESTS: Record<keyof TrialState, (value: unknown) => boolean> = {
  id: (value) => typeof value === "string",
  folder: isFolderName,
  config: isRecord,
  status: (value) => STATUSES.includes(value as TrialStatus),
  failures: Number.isInteger,
  stopped: (value) => value === undefined || typeof value === "boolean",
  error: (value) => !value || isRecord(value),
};

function toTrialState(trial: Record<string, unknown>, path: string): TrialState {
  for (const [field, isValid] of Object.entries(FIELD_TESTS)) {
    if (isValid(trial[field])) continue;
    throw new Error(
      `${path} is damaged at the trial ${describe(trial.id)}: its ${field} cannot be ${describe(trial[field])}.`,
    );
  }
  return trial as unknown as TrialState;
}

export async function readState(folder: string): Promise<State> {
  const path = join(folder, STATE_FILE);
  let settings: Settings | undefined;
  const trials = new Map<unknown, TrialState>();
  const foreign = () => new Error(`${path} does not start with the version and settings of a sweep.`);

  await readLines(path, (entry) => {
    if (settings) {
      trials.set(entry.id, toTrialState({ ...trials.get(entry.id), ...entry }, path));
    } else if (typeof entry.version === "number" && entry.version > VERSION) {
      throw new Error(
        `${path} has version ${entry.version} of its format, and this is a reader of version ${VERSION}. ` +
          "Upgrade torch-distributor.",
      );
    } else if (
      entry.version === VERSION &&
      isRecord(entry.settings) &&
      Array.isArray(entry.settings.notStored)
    ) {
      settings = entry.settings as unknown as Settings;
    } else {
      throw foreign();
    }
  });
  if (!settings) throw foreign();
  return { settings, trials: [...trials.values()] };
}

export function createState(folder: string, { settings, trials }: State): Promise<void> {
  return writeSmallFile(
    join(folder, STATE_FILE),
    [{ version: VERSION, settings }, ...trials].map(toLine).join(""),
  );
}

export interface StateWriter {
  /** Changes the trial, here and on disk. */
  update(trial: TrialState, changes: Partial<TrialState>): Promise<void>;
  close(): Promise<void>;
}

export async function openState(folder: string): Promise<StateWriter> {
  const writer = await LineWriter.open(join(folder, STATE_FILE));
  return {
    update(trial, changes) {
      Object.assign(trial, changes);
      return writer.append({ id: trial.id, ...changes });
    },
    close: () => writer.close(),
  };
}
