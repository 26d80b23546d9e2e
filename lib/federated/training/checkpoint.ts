import { copyFileSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Metrics } from "../../protocol/metrics.js";
import { Variable } from "../../protocol/rank.js";
import { appendToFileSync } from "../../support/records/append.js";
import { writeSmallFileSync } from "../../support/records/atomic.js";
import { readLines, toLine } from "../../support/records/json-files.js";
import { loadSafetensors, saveSafetensors } from "../../torch/index.js";
import { warn } from "../../support/validation/warnings.js";
import type { Settings } from "../config/settings.js";
import { readJson } from "../data/text.js";
import type { FlatModel } from "./model.js";
import { describeMismatch } from "./saved-model.js";
import type { Server } from "./server.js";

const VERSION = 1;

export const CheckpointFile = {
  status: "status.json",
  model: "model.safetensors",
  bestModel: "best_model.safetensors",
  server: "server.safetensors",
  history: "metrics.jsonl",
} as const;

/** How far a run has come. Every rank keeps the same. */
export interface Progress {
  round: number;
  /** The validation that was best by the criterion. */
  best: { round: number; value: number } | null;
  /** How often the clients' learning rate has decayed. */
  numLrDecays: number;
  /** For each of the accountant's orders. */
  privacySpent: number[];
}

/** status.json. */
interface Status extends Omit<Progress, "numLrDecays"> {
  version: number;
  /** The stored name of `numLrDecays`. */
  setbacks: number;
  settings: Record<string, unknown>;
}

export function readStatus(checkpoint: string): Status {
  const file = join(checkpoint, CheckpointFile.status);
  const status = (readJson(file) ?? {}) as Status;
  const { version, round, best, setbacks, privacySpent, settings } = status;
  if (version > VERSION) {
    throw new Error(
      `The checkpoint ${checkpoint} has version ${version}. Upgrade torch-distributor to read it.`,
    );
  }
  const hasCounts = [version, round, setbacks].every(Number.isInteger);
  const hasScores = Array.isArray(privacySpent) && (!best || typeof best.value === "number");
  if (!hasCounts || !hasScores || !settings) {
    throw new Error(`${file} is damaged. Start afresh with resume_from_checkpoint: false.`);
  }
  return status;
}

/** The server's saved state is only good for the settings that made it. */
function checkSameSettings(checkpoint: string, { settings }: Status, { server }: Settings): void {
  for (const [key, value] of Object.entries(server.fixedByCheckpoint)) {
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(value)), settings[key])) continue;
    throw new Error(
      `The checkpoint ${checkpoint} was made with server_config.${key}: ${JSON.stringify(settings[key])}. ` +
        "Restore that setting, or start afresh with resume_from_checkpoint: false.",
    );
  }
}

/** The folder in which rank 0 keeps its next checkpoint. It holds all that a resumed run needs. */
export class CheckpointDraft implements Disposable {
  // The agent removes its workspace even if this process is killed.
  readonly folder = mkdtempSync(join(process.env[Variable.workspace] ?? tmpdir(), "federated-"));

  constructor(
    private readonly settings: Settings,
    private readonly model: FlatModel,
    private readonly server: Server,
  ) {}

  /** Resolves to `undefined`, and loads nothing, if the checkpoint is of another model. */
  async restore(checkpoint: string): Promise<{ progress: Progress; history: Metrics[] } | undefined> {
    const status = readStatus(checkpoint);
    const state = await loadSafetensors(join(checkpoint, CheckpointFile.model));
    const mismatch = describeMismatch(this.model.module, state);
    if (mismatch) {
      warn(
        `The last checkpoint is of another task or model: ${mismatch}. ` +
          "This run starts afresh, and the earlier run's files move to a folder previous-<n>.",
      );
      return undefined;
    }
    checkSameSettings(checkpoint, status, this.settings);
    this.model.load(state);
    this.server.loadStateDict(await loadSafetensors(join(checkpoint, CheckpointFile.server)));
    for (const name of [CheckpointFile.bestModel, CheckpointFile.history]) {
      if (existsSync(join(checkpoint, name))) copyFileSync(join(checkpoint, name), this.#path(name));
    }
    const history: Metrics[] = [];
    await readLines(this.#path(CheckpointFile.history), (metrics) => history.push(metrics));
    const { round, best, setbacks: numLrDecays, privacySpent } = status;
    return { progress: { round, best, numLrDecays, privacySpent }, history };
  }

  addMetrics(metrics: Metrics): void {
    appendToFileSync(this.#path(CheckpointFile.history), toLine(metrics));
  }

  saveBest(): Promise<void> {
    return this.#saveModel(CheckpointFile.bestModel);
  }

  async loadBest(): Promise<void> {
    this.model.load(await loadSafetensors(this.#path(CheckpointFile.bestModel)));
  }

  async save({ round, best, numLrDecays, privacySpent }: Progress): Promise<string> {
    const status: Status = {
      version: VERSION,
      round,
      best,
      setbacks: numLrDecays,
      privacySpent,
      settings: this.settings.server.fixedByCheckpoint,
    };
    writeSmallFileSync(this.#path(CheckpointFile.status), `${JSON.stringify(status, null, 2)}\n`);
    await Promise.all([
      this.#saveModel(CheckpointFile.model),
      saveSafetensors(this.#path(CheckpointFile.server), this.server.stateDict()),
    ]);
    return this.folder;
  }

  [Symbol.dispose](): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  #saveModel(name: string): Promise<void> {
    // `transformers` loads only a file that says this.
    return saveSafetensors(this.#path(name), this.model.state(), { metadata: { format: "pt" } });
  }

  #path(name: string): string {
    return join(this.folder, name);
  }
}
