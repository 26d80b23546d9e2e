import type { ProcessGroup } from "../../distributed/index.js";
import type { Settings } from "../config/settings.js";
import { epsilonOf, spend } from "./accountant.js";
import type { CheckpointDraft, Progress } from "./checkpoint.js";
import type { Evaluator, Scores } from "./evaluate.js";
import type { FlatModel } from "./model.js";
import { noiseMultiplier } from "./privacy.js";
import type { Clients, Contribution } from "./round.js";
import type { Server } from "./server.js";

export interface RunParts {
  settings: Settings;
  group: ProcessGroup;
  model: FlatModel;
  clients: Clients;
  population: number;
  evaluators: Partial<Record<"val" | "test", Evaluator>>;
  /** These two are on rank 0 only. */
  server: Server | undefined;
  draft: CheckpointDraft | undefined;
}

function summarize(contributions: Contribution[]): Scores {
  const trained = contributions.filter(({ samples }) => samples > 0);
  const samples = trained.reduce((sum, client) => sum + client.samples, 0);
  return {
    "train/loss": trained.reduce((sum, client) => sum + client.loss * client.samples, 0) / samples,
    "train/samples": samples,
    "train/clients": contributions.length,
    "train/dropped": contributions.filter(({ weight }) => weight === 0).length,
  };
}

/** The rounds of a run. Every rank goes through them in step. */
export class Federation {
  constructor(
    private readonly parts: RunParts,
    readonly progress: Progress,
  ) {}

  /** The metrics of round 0, before any training. */
  begin(): Promise<Scores> {
    const { atStart } = this.parts.settings;
    return this.#evaluate((split) => atStart[split]);
  }

  async nextRound(): Promise<Scores> {
    const { settings, group, model, clients, server } = this.parts;
    const round = ++this.progress.round;
    const clientLr = settings.client.lr * settings.client.lrDecay ** this.progress.numLrDecays;
    const rates = { "lr/client": clientLr, "lr/server": server?.lr ?? NaN };

    const updates = await clients.train(round, clientLr);
    server?.step(round, updates);
    await group.broadcast(model.global, 0);

    const scores = await this.#evaluate(
      (split) =>
        round % settings.every[split] === 0 ||
        (split === "val" && !!settings.server.schedule?.needsValidation),
    );
    server?.stepSchedule(scores["val/loss"]);
    const { contributions } = updates;
    return { ...summarize(contributions), ...scores, ...this.#account(contributions), ...rates };
  }

  async #evaluate(isDue: (split: "val" | "test") => boolean): Promise<Scores> {
    const scores: Scores = {};
    for (const split of ["val", "test"] as const) {
      const ofSplit = isDue(split) ? await this.parts.evaluators[split]?.score(this.parts.model) : undefined;
      if (!ofSplit) continue;
      for (const [name, value] of Object.entries(ofSplit)) scores[`${split}/${name}`] = value;
      if (split === "val") await this.#compareWithBest(ofSplit);
    }
    return scores;
  }

  async #compareWithBest(scores: Scores): Promise<void> {
    const { settings, group, model, draft } = this.parts;
    const { metric, sign } = settings.server.criterion;
    const { best, round } = this.progress;
    const value = scores[metric];
    if (value === undefined)
      throw new TypeError(`best_model_criterion is "${metric}", which the task's metrics lack.`);
    if (Number.isFinite(value) && (!best || sign * value > sign * best.value)) {
      this.progress.best = { round, value };
      return draft?.saveBest();
    }
    this.progress.numLrDecays++;
    if (!best || !settings.server.fallsBackToBest) return;
    await draft?.loadBest();
    await group.broadcast(model.global, 0);
  }

  #account(contributions: Contribution[]): Scores {
    const { progress, parts } = this;
    const { privacy } = parts.settings;
    if (!privacy || (!privacy.local && privacy.globalSigma === 0)) return {};
    const weights = contributions.map(({ weight }) => weight).filter((weight) => weight > 0);
    if (weights.length > 0) {
      const rate = contributions.length / parts.population;
      progress.privacySpent = spend(progress.privacySpent, rate, noiseMultiplier(weights, privacy));
    }
    return {
      "privacy/epsilon":
        progress.privacySpent.length > 0 ? epsilonOf(progress.privacySpent, privacy.delta) : 0,
    };
  }
}
