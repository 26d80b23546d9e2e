import { basename } from "node:path";
import type { Metrics } from "../../protocol/metrics.js";
import { dateLabel } from "../storage/names.js";
import type { Report } from "../storage/reports.js";
import type { TrialState } from "../storage/state.js";

/** Adds Ray Tune's built-in metrics to the reports of one attempt at a trial. */
export class Counters {
  readonly #trial: TrialState;
  readonly #resumedFrom: Report;
  readonly #startMs = performance.now();
  #iterations = 0;
  #seconds = 0;

  constructor(trial: TrialState, resumedFrom: Report = {}) {
    this.#trial = trial;
    this.#resumedFrom = resumedFrom;
  }

  stamp(metrics: Metrics, checkpoint: string | undefined): Report {
    const [now, previous] = [new Date(), this.#seconds];
    this.#seconds = (performance.now() - this.#startMs) / 1000;
    this.#iterations++;
    const clocks = {
      timestamp: Math.floor(now.getTime() / 1000),
      date: dateLabel(now),
      time_this_iter_s: this.#seconds - previous,
      time_total_s: Number(this.#resumedFrom.time_total_s ?? 0) + this.#seconds,
      time_since_restore: this.#seconds,
      iterations_since_restore: this.#iterations,
    };
    return {
      // The trainable's keys come first, and its own "date" or "timestamp" is kept.
      ...metrics,
      ...Object.fromEntries(Object.entries(clocks).filter(([key]) => metrics[key] === undefined)),
      checkpoint_dir_name: checkpoint === undefined ? null : basename(checkpoint),
      done: metrics.done === true,
      training_iteration: (this.#resumedFrom.training_iteration ?? 0) + this.#iterations,
      trial_id: this.#trial.id,
      config: this.#trial.config,
    };
  }
}
