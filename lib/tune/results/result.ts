import { inspect, type InspectOptions } from "node:util";
import type { Config as AnyConfig } from "../../support/records/values.js";
import { readOptions } from "../../support/validation/options.js";
import { type CheckpointAndMetrics, findCheckpoints, savesWithoutReports } from "../storage/checkpoints.js";
import { ownMetrics, type Report } from "../storage/reports.js";
import type { TrialStatus } from "../storage/state.js";
import { type Goal, GOAL_CHECKS, requireGoal } from "./goal.js";
import { bestOf, comparableAt, suggestMetric } from "./scores.js";

type Facts<Config> = Pick<Result<Config>, "trialId" | "status" | "config" | "history" | "error" | "path"> & {
  checkpoints: string[];
};

/**
 * One trial of a sweep: its config, its reports and its checkpoints.
 *
 * @example
 * const { config, metrics, history } = grid.getBestResult();
 */
export class Result<Config = AnyConfig> {
  readonly trialId: string;
  /** A trial that was stopped early is `"TERMINATED"`, like one that returned. */
  readonly status: TrialStatus;
  /** That of the last report. Under Ray's population based training, earlier reports may have others. */
  readonly config: Config;
  /** The last report, or `{}` if there was none. */
  readonly metrics: Report;
  /** Every report, the oldest first. */
  readonly history: readonly Report[];
  /** The folder of the latest checkpoint, which need not be the best. */
  readonly checkpoint: string | undefined;
  /** Each checkpoint that was kept, with its report, the oldest first. For a class Trainable of Ray's that is `{}`. */
  readonly bestCheckpoints: readonly CheckpointAndMetrics[];
  /** Why it failed. A trial that failed, was retried and finished has none. */
  readonly error: Error | undefined;
  /** The trial's folder. */
  readonly path: string;
  readonly #goal: Goal;

  constructor({ trialId, status, config, history, error, path, checkpoints }: Facts<Config>, goal: Goal) {
    const last = history.at(-1);
    this.trialId = trialId;
    this.status = status;
    this.config = config;
    this.metrics = last && status === "TERMINATED" ? { ...last, done: true } : { ...last };
    this.history = history;
    this.bestCheckpoints = savesWithoutReports(history)
      ? checkpoints.map((checkpoint) => [checkpoint, {}])
      : findCheckpoints(checkpoints, history);
    this.checkpoint = this.bestCheckpoints.at(-1)?.[0];
    this.error = error;
    this.path = path;
    this.#goal = goal;
  }

  /**
   * The folder of the kept checkpoint whose report has the best score.
   *
   * @param options The score. `metric` and `mode` default to the Tuner's.
   *
   * @example
   * const best = result.getBestCheckpoint({ metric: "loss", mode: "min" });
   * model.loadStateDict(await torch.load(`${best}/model.pt`));
   */
  getBestCheckpoint(options: Goal = {}): string {
    readOptions("getBestCheckpoint()", options, GOAL_CHECKS);
    const { metric, mode } = requireGoal("getBestCheckpoint()", options, this.#goal);
    if (this.checkpoint === undefined)
      throw new Error(
        `The trial ${this.trialId} has no checkpoint. Pass one with report(metrics, { checkpoint }).`,
      );
    if (savesWithoutReports(this.history))
      throw new Error(
        `The trial ${this.trialId} is of a class Trainable, whose checkpoints' scores Ray keeps only in a pickle. ` +
          "Take the latest from checkpoint, or choose among bestCheckpoints.",
      );
    const best = bestOf(this.bestCheckpoints, mode, ([, report]) => comparableAt(report, metric));
    if (best) return best[0];
    const advice = suggestMetric(
      metric,
      this.bestCheckpoints.map(([, report]) => report),
    );
    throw new Error(
      `No checkpoint of the trial ${this.trialId} came with a number for "${metric}". ${advice}`,
    );
  }

  [inspect.custom](_depth: number, options: InspectOptions): string {
    const { trialId, status, config, checkpoint, error, path } = this;
    const { training_iteration } = this.metrics;
    const metrics = { ...Object.fromEntries(ownMetrics(this.metrics)), training_iteration };
    const extras = { ...(checkpoint && { checkpoint }), ...(error && { error: error.message }) };
    return `Result ${inspect({ trialId, status, config, metrics, ...extras, path }, options)}`;
  }
}
