import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { FolderStorage } from "../jobs/checkpoints/folder-storage.js";
import { CHECKPOINT_NAME, latestCheckpoint } from "../jobs/checkpoints/layout.js";
import { removeCheckpointsExcept } from "../jobs/checkpoints/retention.js";
import { commitFolder } from "../jobs/checkpoints/store.js";
import type { Metrics } from "../protocol/metrics.js";
import { appendToFileSync } from "../support/records/append.js";
import { copyLargeFileSync, writeSmallFileSync } from "../support/records/atomic.js";
import { lockFolder } from "../support/records/lock.js";
import { eventFileName, firstEvents, scalarsEvent } from "../support/records/tensorboard.js";
import type { Experiment } from "./experiment.js";
import { CheckpointFile, readStatus } from "./training/checkpoint.js";

/** The names of what a run writes. The folder may hold the user's own files too, such as the data's models/. */
const OWN_FILES = {
  checkpoints: CHECKPOINT_NAME,
  models: /^(latest|best_val_.*|epoch\d+)_model\.safetensors$/,
  log: /^(events\.out\.tfevents\..*|metrics\.jsonl|config\.yaml)$/,
};

/** Replaces `target` in one step. It is a copy, since editing a hard link would damage the checkpoint. */
function publish(source: string, target: string): void {
  if (fs.existsSync(source)) copyLargeFileSync(source, target);
}

/** What a run leaves under `outputPath`. The models and metrics there are those of its last checkpoint. */
export class OutputFolder implements Disposable {
  readonly checkpoints: string;
  readonly #folder: string;
  readonly #events: string;
  readonly #models: { latest: string; best: string };
  #lock: Disposable | undefined;

  constructor(
    folder: string,
    private readonly experiment: Experiment,
  ) {
    const metric = encodeURIComponent(experiment.settings.server.criterion.metric);
    this.#folder = resolve(folder);
    this.checkpoints = this.#path("checkpoints");
    this.#events = this.#path(`log/${eventFileName()}`);
    this.#models = {
      latest: this.#path("models/latest_model.safetensors"),
      best: this.#path(`models/best_val_${metric}_model.safetensors`),
    };
  }

  /** Locks the folder. A run that is not to resume finds no checkpoint in it afterwards. */
  open(): void {
    for (const name of Object.keys(OWN_FILES)) fs.mkdirSync(this.#path(name), { recursive: true });
    this.#lock = lockFolder(this.#folder, "run");
    if (!this.experiment.settings.resumes) this.#setAside();
  }

  /** Only rank 0 has the model, and so knows whether it `resumes` the last checkpoint. A restart calls this again. */
  begin(resumes: boolean): void {
    const { source } = this.experiment;
    const last = resumes && this.lastCheckpoint();
    // A kill may have come between a checkpoint and its copies.
    if (last) this.#publish(last, readStatus(last).round);
    else this.#setAside();
    writeSmallFileSync(this.#path("log/config.yaml"), source.toString());
    if (!fs.existsSync(this.#events)) appendToFileSync(this.#events, firstEvents(source.values));
  }

  lastCheckpoint(): string | undefined {
    return latestCheckpoint(this.checkpoints);
  }

  /** For a run whose job keeps its checkpoints elsewhere. */
  commit(checkpoint: string): Promise<string> {
    return commitFolder(this.checkpoints, checkpoint);
  }

  async record({ round, ...scores }: Metrics, checkpoint: string | undefined): Promise<void> {
    appendToFileSync(this.#events, scalarsEvent(round as number, new Map(Object.entries(scores))));
    if (checkpoint === undefined) return;
    this.#publish(checkpoint, round as number);
    await removeCheckpointsExcept(new FolderStorage(this.checkpoints), [checkpoint]);
  }

  models(): { latest?: string; best?: string } {
    return Object.fromEntries(Object.entries(this.#models).filter(([, file]) => fs.existsSync(file)));
  }

  [Symbol.dispose](): void {
    this.#lock?.[Symbol.dispose]();
  }

  #publish(checkpoint: string, round: number): void {
    const model = join(checkpoint, CheckpointFile.model);
    publish(model, this.#models.latest);
    publish(join(checkpoint, CheckpointFile.bestModel), this.#models.best);
    publish(join(checkpoint, CheckpointFile.history), this.#path("log/metrics.jsonl"));
    if (round % this.experiment.settings.every.backup === 0) {
      publish(model, this.#path(`models/epoch${round}_model.safetensors`));
    }
  }

  /** A run that starts afresh loses nothing of the one before. */
  #setAside(): void {
    if (!this.lastCheckpoint() && !fs.existsSync(this.#models.latest)) return;
    let number = 1;
    while (fs.existsSync(this.#path(`previous-${number}`))) number++;
    for (const [folder, pattern] of Object.entries(OWN_FILES)) {
      const [from, to] = [this.#path(folder), this.#path(`previous-${number}/${folder}`)];
      fs.mkdirSync(to, { recursive: true });
      for (const name of fs.readdirSync(from).filter((name) => pattern.test(name))) {
        fs.renameSync(join(from, name), join(to, name));
      }
    }
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }
}
