import { onAnyAbort } from "../../support/system/abort.js";
import { onStarterKilled } from "../../support/system/starters.js";
import type { Emit } from "./events.js";
import type { JobControl } from "./job.js";
import type { JobPlan, Supervision } from "./plan.js";
import { outcomeOfFailure, type RecordedOutcome } from "./record/format.js";
import type { Recorder } from "./record/recorder.js";
import type { JobState, JobStatus } from "./status/status.js";
import { describeRanks } from "./status/text.js";
import { Supervisor } from "./supervisor.js";
import { TrainingError } from "./training-error.js";

/** A job that this process drives: its supervisor, with the deadline, the abort signals and the record around it. */
export class Driver implements JobControl {
  readonly result: Promise<unknown>;
  readonly #supervisor: Supervision;
  readonly #recorders: Recorder[] = [];
  #ending?: JobState;

  constructor(plan: JobPlan, emit: Emit) {
    const recordAndEmit: Emit = (name, event) => {
      for (const recorder of this.#recorders) recorder.add(name, event);
      emit(name, event);
    };
    this.#supervisor = plan.follow?.(plan, recordAndEmit) ?? new Supervisor(plan, recordAndEmit);
    this.result = this.#run(plan);
  }

  cancel(signal: NodeJS.Signals): void {
    this.result.catch(() => {});
    this.#supervisor.interrupt(new TrainingError("aborted", "The job was cancelled."), { signal });
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#supervisor.sendSignal(signal);
  }

  async status(): Promise<JobStatus> {
    const ranks = await this.#supervisor.rankStatuses();
    if (this.#ending) return { state: this.#ending, ranks: [] };
    return { state: ranks.length > 0 ? "running" : "waiting", ranks };
  }

  async #run(plan: JobPlan): Promise<unknown> {
    const { signals, timeoutMs, allResults } = plan;
    const abort = (cause: unknown) =>
      this.#supervisor.interrupt(
        new TrainingError("aborted", "The job was aborted by its signal.", { cause }),
      );
    const timer =
      timeoutMs === undefined ? undefined : setTimeout(() => void this.#timeOut(timeoutMs), timeoutMs);
    using _pool = plan.pool?.hold();
    using _ = onAnyAbort(signals, abort);
    using _starter = onStarterKilled((signalIsKnown) => {
      // The signal that killed npm may have been a scheduler's warning, which a rank may be waiting for to save.
      if (signalIsKnown) return;
      const error = new TrainingError("aborted", "The command that started the job was killed.");
      this.#supervisor.interrupt(error, { signal: "SIGTERM", alternative: "SIGUSR2" });
    });
    try {
      if (plan.records?.length) await this.#openRecords(plan);
      const values = await this.#supervisor.run();
      this.#end({ state: "succeeded", time: Date.now() });
      return allResults ? values : values[0];
    } catch (error) {
      this.#end(outcomeOfFailure(error));
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async #openRecords(plan: JobPlan): Promise<void> {
    const { headerOf, Recorder } = await import("./record/recorder.js");
    for (const options of plan.records!) {
      const recorder = new Recorder(options, (message) => this.#supervisor.notify(message));
      await recorder.open(headerOf(plan));
      this.#recorders.push(recorder);
    }
  }

  #end(outcome: RecordedOutcome): void {
    this.#ending = outcome.state;
    for (const recorder of this.#recorders) recorder.close(outcome);
  }

  async #timeOut(timeoutMs: number): Promise<void> {
    const ranks = await this.#supervisor.rankStatuses();
    const lines = [
      `The job did not finish within its timeoutMs of ${timeoutMs} ms.`,
      ...describeRanks(ranks, true),
    ];
    this.#supervisor.interrupt(new TrainingError("timeout", lines.join("\n"), { ranks }));
  }
}
