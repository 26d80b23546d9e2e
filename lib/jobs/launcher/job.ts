import { EventEmitter } from "node:events";
import { onAnyAbort } from "../../support/system/abort.js";
import { isSignalName } from "../../support/system/signals.js";
import { onStarterKilled } from "../../support/system/starters.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import type { Emit, JobEvents } from "./events.js";
import type { JobPlan } from "./plan.js";
import { Supervisor } from "./supervisor.js";
import { TrainingError } from "./training-error.js";

function checkSignalName(parameter: string, name: unknown): asserts name is NodeJS.Signals {
  if (isSignalName(name)) return;
  throw invalidArgument(parameter, `a signal's name, such as "SIGTERM"`, name);
}

/** A job that has started. It emits `"start"`, `"log"`, `"report"`, `"restart"` and `"notice"`. */
export class Job<Result = unknown> extends EventEmitter<JobEvents> {
  /** Settles after the last event, when no process of the job is left. */
  readonly result: Promise<Result>;
  readonly #supervisor: Pick<Supervisor, "run" | "interrupt" | "sendSignal">;

  /** Events also go to `parent`. */
  constructor(plan: JobPlan, parent?: EventEmitter<JobEvents>) {
    super();
    const emit: Emit = (name, event) => {
      for (const emitter of [this, parent] as (EventEmitter | undefined)[]) emitter?.emit(name, event);
    };
    this.#supervisor = plan.follow?.(plan, emit) ?? new Supervisor(plan, emit);
    this.result = this.#run(plan);
  }

  /**
   * Ends the job: the ranks get `signal`, and SIGKILL after `shutdownTimeoutMs`. A later `cancel("SIGKILL")` cuts
   * that wait short. `result` rejects with the reason `"aborted"`, and need not be awaited.
   */
  cancel(signal: NodeJS.Signals = "SIGTERM"): void {
    checkSignalName("signal", signal);
    this.result.catch(() => {});
    this.#supervisor.interrupt(new TrainingError("aborted", "The job was cancelled."), { signal });
  }

  /** Sends a signal to each running rank, such as a scheduler's warning to save a checkpoint. */
  sendSignal(signal: NodeJS.Signals): void {
    checkSignalName("signal", signal);
    this.#supervisor.sendSignal(signal);
  }

  async #run({ signals, timeoutMs, allResults }: JobPlan): Promise<Result> {
    const abort = (cause: unknown) =>
      this.#supervisor.interrupt(
        new TrainingError("aborted", "The job was aborted by its signal.", { cause }),
      );
    const timeOut = () => {
      const message = `The job did not finish within its timeoutMs of ${timeoutMs} ms.`;
      this.#supervisor.interrupt(new TrainingError("timeout", message));
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(timeOut, timeoutMs);
    using _ = onAnyAbort(signals, abort);
    using _starter = onStarterKilled((signalIsKnown) => {
      // The signal that killed npm may have been a scheduler's warning, which a rank may be waiting for to save.
      if (signalIsKnown) return;
      const error = new TrainingError("aborted", "The command that started the job was killed.");
      this.#supervisor.interrupt(error, { signal: "SIGTERM", alternative: "SIGUSR2" });
    });
    try {
      const values = await this.#supervisor.run();
      return (allResults ? values : values[0]) as Result;
    } finally {
      clearTimeout(timer);
    }
  }
}
