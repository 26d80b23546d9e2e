import { inspect } from "node:util";
import { type Config as AnyConfig, flatten } from "../../support/records/values.js";
import { checkBoolean, checkedLater, checkString, choiceOf } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toLocation } from "../../support/validation/path.js";
import { configOf } from "../storage/reports.js";
import { type Goal, GOAL_CHECKS, requireGoal } from "./goal.js";
import { type LoadedSweep, loadSweep } from "./load.js";
import { countStatuses, overview } from "./overview.js";
import type { Result } from "./result.js";
import {
  bestOf,
  comparableAt,
  type Mode,
  MODES,
  type Scope,
  SCOPES,
  scoreOf,
  suggestMetric,
} from "./scores.js";
import { textTable } from "./text.js";

export interface BestResultOptions extends Goal {
  /** Which of a trial's values count. The default is `"last"`, and `"all"` takes its best. */
  scope?: Scope;
  /** Leaves out trials whose score is NaN or infinite. The default is true. */
  filterNanAndInf?: boolean;
}

export interface DataframeOptions {
  /** With `filterMode`, each row is the trial's best report by this metric, not its last. */
  filterMetric?: string;
  filterMode?: Mode;
}

const MAX_PRINTED_TRIALS = 100;

/**
 * The trials of a sweep, of every status, in the order in which they were made. `Tuner.fit()` and `ResultGrid.load()`
 * each give one.
 *
 * @example
 * console.log(grid.getBestResult().config);
 * for (const { config, metrics } of grid) console.log(config, metrics.loss);
 */
export class ResultGrid<Config = AnyConfig> implements Iterable<Result<Config>> {
  readonly [index: number]: Result<Config>;
  /** The sweep's folder. */
  readonly experimentPath: string;
  readonly #results: Result<Config>[];
  readonly #goal: Goal;

  /** A grid comes from `Tuner.fit()` or `ResultGrid.load()`. */
  constructor(sweep: LoadedSweep) {
    if (!Array.isArray(sweep?.results))
      throw new TypeError("To open a sweep, use await ResultGrid.load(path).");
    this.experimentPath = sweep.path;
    this.#results = sweep.results as Result<Config>[];
    this.#goal = sweep.goal;
    Object.assign(this, sweep.results);
  }

  /**
   * Opens a sweep, ours or Ray Tune's, finished or not.
   *
   * @param path The sweep's folder or S3 URL.
   * @param options The `metric` and `mode` that the grid's methods use by default.
   *
   * @example
   * const grid = await ResultGrid.load("runs/first", { metric: "loss", mode: "min" });
   */
  static async load<Config = AnyConfig>(path: string | URL, options: Goal = {}): Promise<ResultGrid<Config>> {
    readOptions("ResultGrid.load()", options, GOAL_CHECKS);
    return new ResultGrid(await loadSweep(toLocation("path", path), options));
  }

  get length(): number {
    return this.#results.length;
  }

  /** The error of each trial that failed. */
  get errors(): Error[] {
    return this.#results.flatMap(({ error }) => error ?? []);
  }

  /** How many trials failed. */
  get numErrors(): number {
    return this.#results.filter(({ status }) => status === "ERROR").length;
  }

  /** How many trials returned, or were stopped early. */
  get numTerminated(): number {
    return this.#results.filter(({ status }) => status === "TERMINATED").length;
  }

  at(index: number): Result<Config> | undefined {
    return this.#results.at(index);
  }

  [Symbol.iterator](): Iterator<Result<Config>> {
    return this.#results.values();
  }

  /**
   * The trial with the best score. As in Ray, the earliest trial wins a tie, a failed trial can win, and a sweep's
   * only trial wins whatever the options.
   *
   * @param options The score. `metric` and `mode` default to the Tuner's.
   *
   * @example
   * const { config, checkpoint } = grid.getBestResult({ metric: "loss", mode: "min", scope: "all" });
   */
  getBestResult(options: BestResultOptions = {}): Result<Config> {
    const checks = { ...GOAL_CHECKS, scope: choiceOf(SCOPES), filterNanAndInf: checkBoolean };
    const unexamined = Object.fromEntries(
      Object.keys(checks).map((name) => [name, checkedLater]),
    ) as typeof checks;
    const isSingle = this.length === 1;
    const { scope = "last", filterNanAndInf = true } = readOptions(
      "getBestResult()",
      options,
      isSingle ? unexamined : checks,
    );
    if (isSingle) return this.#results[0]!;
    const { metric, mode } = requireGoal("getBestResult()", options, this.#goal);

    let wasReported = false;
    const best = bestOf(this.#results, mode, ({ history }) => {
      const score = scoreOf(history, metric, mode, scope);
      wasReported ||= score !== undefined;
      return filterNanAndInf && !Number.isFinite(score) ? undefined : score;
    });
    if (best) return best;
    if (wasReported)
      throw new Error(
        `Every trial's "${metric}" is NaN or infinite. Pass filterNanAndInf: false to allow those.`,
      );
    const advice = suggestMetric(
      metric,
      this.#results.map(({ metrics }) => metrics),
    );
    const [cause] = this.errors;
    const failures = cause
      ? ` ${this.numErrors} of ${this.length} trials failed. The first: ${cause.message}`
      : "";
    throw new Error(`No trial reported a number for "${metric}". ${advice}${failures}`, cause && { cause });
  }

  /**
   * A flat row for each trial that has reported, with keys such as "eval/loss" and "config/lr".
   *
   * @param options Which of a trial's reports makes its row. The default is its last.
   *
   * @example
   * console.table(grid.getDataframe(), ["config/lr", "loss"]);
   */
  getDataframe(options: DataframeOptions = {}): Record<string, unknown>[] {
    const { filterMetric, filterMode } = readOptions("getDataframe()", options, {
      filterMetric: checkString,
      filterMode: choiceOf(MODES),
    });
    if (filterMode !== undefined) checkString("filterMetric", filterMetric);

    return this.#results.flatMap(({ history, config, trialId }) => {
      const best = filterMode && bestOf(history, filterMode, (report) => comparableAt(report, filterMetric!));
      const report = best ?? history.at(-1);
      if (!report) return [];
      const parameters = flatten(configOf(report) ?? (config as AnyConfig), "config/");
      return [Object.fromEntries<unknown>([...flatten(report), ...parameters, ["logdir", trialId]])];
    });
  }

  [inspect.custom](): string {
    const results = this.#results as Result[];
    const table = overview(results.slice(0, MAX_PRINTED_TRIALS), this.#goal.metric);
    const rest = this.length > MAX_PRINTED_TRIALS ? [`… and ${this.length - MAX_PRINTED_TRIALS} more`] : [];
    return [
      `ResultGrid of ${countStatuses(results)}, in ${this.experimentPath}`,
      ...textTable(table),
      ...rest,
    ].join("\n");
  }
}
