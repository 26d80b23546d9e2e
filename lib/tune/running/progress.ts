import type { LogEvent } from "../../jobs/launcher/events.js";
import { lookUp, numberAt } from "../../support/records/values.js";
import { countStatuses, overview, type TrialView } from "../results/overview.js";
import { suggestMetric } from "../results/scores.js";
import { formatPairs, printable, textTable } from "../results/text.js";
import { variedKeys } from "../storage/names.js";
import { ownMetrics, type Report } from "../storage/reports.js";
import type { TrialState } from "../storage/state.js";
import { Screen } from "./screen.js";

export interface ProgressOptions {
  path: string;
  metric: string | undefined;
  /** Those that the sweep relies on. */
  expectedMetrics: string[];
  verbose: boolean;
}

/** Away from a terminal, how often a trial's reports get a line. */
const REPORT_INTERVAL_MS = 5000;
const STATUS_ORDER = { RUNNING: 0, ERROR: 1, TERMINATED: 2, PENDING: 3 };

const firstLine = ({ message }: Error) => printable(message.split("\n")[0]!);

/** Tells people how a sweep is going: in a live table on a terminal, and in plain lines elsewhere. */
export class Progress {
  readonly #trials: readonly TrialState[];
  readonly #options: ProgressOptions;
  readonly #parameters: string[];
  readonly #screen: Screen;
  readonly #latest = new Map<TrialState, Report>();
  readonly #printedAt = new Map<TrialState, number>();
  readonly #unseenMetrics: Set<string>;

  constructor(trials: readonly TrialState[], options: ProgressOptions) {
    this.#trials = trials;
    this.#options = options;
    this.#parameters = variedKeys(trials.map(({ config }) => config));
    this.#unseenMetrics = new Set(options.expectedMetrics);
    this.#screen = new Screen(options.verbose ? (maxLines) => this.#table(maxLines) : undefined);
    this.#printUnlessLive(this.#heading());
  }

  /** For a report from before a restore. */
  remember(trial: TrialState, report: Report): void {
    this.#latest.set(trial, report);
    for (const metric of this.#unseenMetrics)
      if (numberAt(report, metric) !== undefined) this.#unseenMetrics.delete(metric);
  }

  started(trial: TrialState, resumePoint: Report | undefined): void {
    const how = resumePoint ? `resumed after iteration ${resumePoint.training_iteration}` : "started";
    const parameters = formatPairs(this.#parameters.map((key) => [key, lookUp(trial.config, key)]));
    this.#printedAt.set(trial, performance.now());
    this.#printUnlessLive(`[${trial.id}] ${how}${parameters && `: ${parameters}`}`);
  }

  reported(trial: TrialState, report: Report): void {
    this.remember(trial, report);
    this.#screen.invalidate();
    if (report.done || performance.now() - this.#printedAt.get(trial)! < REPORT_INTERVAL_MS) return;
    this.#printedAt.set(trial, performance.now());
    this.#printUnlessLive(`[${trial.id}] ${describeReport(report)}`);
  }

  logged({ id }: TrialState, { rank, stream, line }: LogEvent): void {
    this.#screen.print(stream, `[${id} rank ${rank}] ${line}`);
  }

  /** News from a cluster, such as that the trial waits in its queue. */
  noticed({ id }: TrialState, message: string): void {
    this.#print(`[${id}] ${printable(message)}`);
  }

  retrying({ id }: TrialState, error: Error): void {
    this.#print(`[${id}] failed, and is tried again: ${firstLine(error)}`);
  }

  ended(trial: TrialState, error: Error | undefined, wasStopped: boolean): void {
    if (error) return this.#print(`[${trial.id}] failed: ${firstLine(error)}`);
    const report = this.#latest.get(trial);
    const when = report ? `after ${describeReport(report)}` : "without a report";
    this.#printUnlessLive(`[${trial.id}] ${wasStopped ? "stopped" : "finished"} ${when}`);
    // A misspelt metric should not go unnoticed until the whole sweep has run.
    for (const metric of this.#unseenMetrics) {
      const advice = suggestMetric(metric, this.#latest.values());
      this.#screen.print(
        "stderr",
        printable(`Warning: no trial has reported a number for "${metric}". ${advice}`),
      );
    }
    this.#unseenMetrics.clear();
  }

  finish(): void {
    this.#screen.close();
    this.#print(this.#table(Infinity).join("\n"));
  }

  /** For events that the live table shows by itself. */
  #printUnlessLive(line: string): void {
    if (this.#screen.isLive) this.#screen.invalidate();
    else this.#print(line);
  }

  #print(text: string): void {
    if (this.#options.verbose) this.#screen.print("stderr", text);
  }

  #views(): TrialView[] {
    return this.#trials.map((trial) => {
      const { id: trialId, status, config } = trial;
      return { trialId, status, config, metrics: this.#latest.get(trial) ?? {} };
    });
  }

  #heading(views = this.#views()): string {
    return `Sweep of ${countStatuses(views)}, in ${printable(this.#options.path)}`;
  }

  /** Where not all trials fit, the running ones are shown first. */
  #table(maxLines: number): string[] {
    const views = this.#views();
    const room = Math.max(1, maxLines - 3);
    const chosen = new Set(
      views.toSorted((a, b) => STATUS_ORDER[a.status] - STATUS_ORDER[b.status]).slice(0, room),
    );
    const shown = views.filter((view) => chosen.has(view));
    const rest = views.length > shown.length ? [`… and ${views.length - shown.length} more`] : [];
    return [
      this.#heading(views),
      ...textTable(overview(shown, this.#options.metric, this.#parameters)),
      ...rest,
    ];
  }
}

function describeReport(report: Report): string {
  const metrics = formatPairs(ownMetrics(report));
  return `iteration ${report.training_iteration}${metrics && `: ${metrics}`}`;
}
