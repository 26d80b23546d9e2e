import { appendFileSync, copyFileSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Metrics } from "../../protocol/metrics.js";
import { Variable } from "../../protocol/rank.js";
import { readLines, toLine } from "../../support/records/json-files.js";
import { loadSafetensors, saveSafetensors } from "../../torch/index.js";
import type { Settings } from "../config/settings.js";
import { readJson } from "../data/text.js";
import type { FlatModel } from "./model.js";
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

interface Status extends Omit<Progress, "numLrDecays"> {
  /** The name of `numLrDecays` in the stored format. */
  setbacks: number;
  version: number;
  settings: Record<string, unknown>;
}

/** Reads a checkpoint's progress, and refuses one that these settings cannot continue. */
export function readStatus(checkpoint: string, { server }: Settings): Progress {
  const file = join(checkpoint, CheckpointFile.status);
  const { version, settings, setbacks, ...progress } = (readJson(file) ?? {}) as Status;
  if (version > VERSION) {
    throw new Error(
      `The checkpoint ${checkpoint} has version ${version}. Upgrade torch-distributor to read it.`,
    );
  }
  const { round, privacySpent } = progress;
  if (![version, round, setbacks].every(Number.isInteger) || !Array.isArray(privacySpent) || !settings) {
    throw new Error(`${file} is damaged. Start afresh with resume_from_checkpoint: false.`);
  }
  for (const [key, value] of Object.entries(server.fixedByCheckpoint)) {
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(value)), settings[key])) continue;
    throw new Error(
      `The checkpoint ${checkpoint} was made with server_config.${key}: ${JSON.stringify(settings[key])}. ` +
        "Restore that setting, or start afresh with resume_from_checkpoint: false.",
    );
  }
  return { ...progress, numLrDecays: setbacks };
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

  async restore(checkpoint: string): Promise<{ progress: Progress; history: Metrics[] }> {
    const progress = readStatus(checkpoint, this.settings);
    this.model.load(await loadSafetensors(join(checkpoint, CheckpointFile.model)));
    this.server.loadStateDict(await loadSafetensors(join(checkpoint, CheckpointFile.server)));
    for (const name of [CheckpointFile.bestModel, CheckpointFile.history]) {
      if (existsSync(join(checkpoint, name))) copyFileSync(join(checkpoint, name), this.#path(name));
    }
    const history: Metrics[] = [];
    await readLines(this.#path(CheckpointFile.history), (metrics) => history.push(metrics));
    return { progress, history };
  }

  addMetrics(metrics: Metrics): void {
    appendFileSync(this.#path(CheckpointFile.history), toLine(metrics));
  }

  saveBest(): Promise<void> {
    return this.#saveModel(CheckpointFile.bestModel);
  }

  async loadBest(): Promise<void> {
    this.model.load(await loadSafetensors(this.#path(CheckpointFile.bestModel)));
  }

  async save({ numLrDecays, ...progress }: Progress): Promise<string> {
    const status: Status = {
      version: VERSION,
      ...progress,
      setbacks: numLrDecays,
      settings: this.settings.server.fixedByCheckpoint,
    };
    writeFileSync(this.#path(CheckpointFile.status), `${JSON.stringify(status, null, 2)}\n`);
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
