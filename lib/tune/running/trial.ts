import { inspect } from "node:util";
import { type TorchDistributor, withOptions } from "../../jobs/launcher/distributor.js";
import type { ReportEvent } from "../../jobs/launcher/events.js";
import { toErrorRecord } from "../../protocol/error-file.js";
import { decodeMetrics, encodeMetrics, type Metrics } from "../../protocol/metrics.js";
import { isRecord } from "../../support/validation/records.js";
import type { TunerOptions } from "../options.js";
import type { Report } from "../storage/reports.js";
import type { StateWriter, TrialState } from "../storage/state.js";
import type { SweepFolder } from "../storage/sweep-folder.js";
import { TrialFolder } from "../storage/trial-folder.js";
import { Counters } from "./counters.js";
import { findFullDisk } from "./full-disk.js";
import type { Progress } from "./progress.js";
import type { Stopping } from "./stopping.js";
import { startTrainable, type Trainable } from "./trainable.js";

/** What the trials of one call of `fit()` share. */
export interface SweepContext {
  folder: SweepFolder;
  trainable: Trainable;
  options: TunerOptions;
  state: StateWriter;
  stopping: Stopping;
  progress: Progress;
  /** Aborts when the sweep cannot go on. A trial that it interrupts stays RUNNING, so a restore resumes it. */
  ending: AbortController;
}

/** One trial, from the start of its first job to the end of its last. */
export class Trial {
  readonly #sweep: SweepContext;
  readonly #index: number;
  readonly #state: TrialState;
  #isDone = false;

  constructor(sweep: SweepContext, index: number, state: TrialState) {
    this.#sweep = sweep;
    this.#index = index;
    this.#state = state;
  }

  /** Resolves to the trial's own failure, if any, and rejects with what ends the whole sweep. */
  async run(slot: TorchDistributor): Promise<Error | undefined> {
    const { options, state, progress } = this.#sweep;
    const { maxFailures = 0, checkpointConfig } = options;
    const trial = this.#state;
    const folder = await TrialFolder.open(this.#sweep.folder, trial.folder, trial.config, checkpointConfig);
    let error: Error | undefined;
    try {
      await state.update(trial, { status: "RUNNING", error: null });
      progress.started(trial, folder.resumePoint);
      for (let retries = 0; (error = await this.#runJob(folder, slot)); retries++) {
        await folder.addFailure(trial.failures + 1, inspect(error));
        await state.update(trial, { failures: trial.failures + 1 });
        if (retries === maxFailures) break;
        progress.retrying(trial, error);
      }
    } finally {
      await folder.close();
    }
    await state.update(
      trial,
      error
        ? { status: "ERROR", error: toErrorRecord(error) }
        : { status: "TERMINATED", stopped: this.#isDone },
    );
    progress.ended(trial, error, this.#isDone);
    return error;
  }

  async #runJob(folder: TrialFolder, slot: TorchDistributor): Promise<Error | undefined> {
    const { trainable, options, progress, ending } = this.#sweep;
    const trial = this.#state;
    await folder.pruneCheckpoints();
    let counters!: Counters;

    const onReport = async ({ rank, metrics, checkpoint }: ReportEvent) => {
      if (rank !== 0 || this.#isDone) return;
      await this.#record(folder, counters.stamp(metrics, checkpoint)).catch((error: unknown) => {
        ending.abort(error);
        throw error;
      });
      if (this.#isDone) job.cancel();
    };
    const distributor = withOptions(slot, { stdio: "silent", storagePath: folder.location });
    const job = startTrainable(distributor, trainable, {
      config: trial.config,
      signal: ending.signal,
      onReport,
    });
    // The clocks leave out the wait in a cluster's queue, which must not count towards a limit on time.
    job.on("start", () => (counters = new Counters(trial, folder.resumePoint)));
    job.on("notice", ({ message }) => progress.noticed(trial, message));
    if (options.distributor?.stdio !== "silent") job.on("log", (event) => progress.logged(trial, event));

    const outcome = await job.result.then(finalMetrics).catch((error: Error) => error);
    await folder.pruneCheckpoints();
    if (this.#isDone) return undefined;
    if (outcome instanceof Error) {
      if (findFullDisk(outcome)) ending.abort(outcome);
      ending.signal.throwIfAborted();
      return outcome;
    }
    if (outcome) await this.#record(folder, counters.stamp(outcome, undefined), true);
    return undefined;
  }

  async #record(folder: TrialFolder, report: Report, isLast = false): Promise<void> {
    const { stopping, progress } = this.#sweep;
    const shouldStop = (await stopping.decide(this.#index, this.#state.id, report)) || report.done!;
    report.done = shouldStop || isLast;
    await folder.addReport(report);
    this.#isDone = shouldStop && !isLast;
    progress.reported(this.#state, report);
  }
}

/** As in Ray, an object that the trainable returns is its last report. */
function finalMetrics(returned: unknown): Metrics | undefined {
  return isRecord(returned) ? decodeMetrics(encodeMetrics(returned)) : undefined;
}
