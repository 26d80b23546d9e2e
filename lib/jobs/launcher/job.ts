import { EventEmitter } from "node:events";
import { isSignalName } from "../../support/system/signals.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { checkString } from "../../support/validation/checks.js";
import { Driver } from "./driver.js";
import type { Emit, JobEvents } from "./events.js";
import type { JobPlan } from "./plan.js";
import type { JobStatus } from "./status/status.js";

/** What stands behind a `Job`: the driver in this process, or a way to one in another. */
export interface JobControl {
  readonly result: Promise<unknown>;
  cancel(signal: NodeJS.Signals): void;
  sendSignal(signal: NodeJS.Signals): void;
  status(): Promise<JobStatus>;
}

function checkSignalName(parameter: string, name: unknown): asserts name is NodeJS.Signals {
  if (isSignalName(name)) return;
  throw invalidArgument(parameter, `a signal's name, such as "SIGTERM"`, name);
}

/**
 * A job that has started, from `TorchDistributor.start()` or `Job.attach()`. It emits `"start"`, `"log"`, `"report"`,
 * `"restart"` and `"notice"`.
 *
 * @example
 * const job = distributor.start(train, { args: [{ lr: 0.1 }] });
 * job.on("report", ({ metrics }) => console.log(metrics));
 * await job.result;
 */
export class Job<Result = unknown> extends EventEmitter<JobEvents> {
  /** Eight hexadecimal digits. */
  readonly id: string;
  readonly #control: JobControl;

  /** Not for users, who get a job from `start()` or `attach()`. Events also go to `parent`. */
  constructor(
    source: JobPlan | { id: string; control: (emit: Emit) => JobControl },
    parent?: EventEmitter<JobEvents>,
  ) {
    super();
    const emit: Emit = (name, event) => {
      for (const emitter of [this, parent] as (EventEmitter | undefined)[]) emitter?.emit(name, event);
    };
    this.id = source.id;
    this.#control = "control" in source ? source.control(emit) : new Driver(source, emit);
  }

  /**
   * Finds a background job, running or finished. Its events come from the start, once you add a listener or read
   * `result`. Until then it does not keep this process alive.
   *
   * @param id What `submit()` or `run --detach` gave, or the job's name.
   * @example
   * const job = await Job.attach<number>(id);
   * job.on("log", ({ line }) => console.log(line));
   * console.log(await job.result);
   */
  static async attach<Result = unknown>(id: string): Promise<Job<Result>> {
    checkString("id", id);
    const { Attachment } = await import("./background/attachment.js");
    const { findJob } = await import("./background/folders.js");
    const found = await findJob(id);
    const job = new Job<Result>({ id: found.header.id, control: (emit) => new Attachment(found, emit) });
    (job as EventEmitter).once("newListener", () => void job.result.catch(() => {}));
    return job;
  }

  /** Settles after the last event, when no process of the job is left. */
  get result(): Promise<Result> {
    return this.#control.result as Promise<Result>;
  }

  /**
   * Ends the job: the ranks get `signal`, and SIGKILL after `shutdownTimeoutMs`. A later `cancel("SIGKILL")` cuts
   * that wait short. `result` rejects with the reason `"aborted"`, and need not be awaited.
   */
  cancel(signal: NodeJS.Signals = "SIGTERM"): void {
    checkSignalName("signal", signal);
    this.#control.cancel(signal);
  }

  /** Sends a signal to each running rank, such as a scheduler's warning to save a checkpoint. */
  sendSignal(signal: NodeJS.Signals): void {
    checkSignalName("signal", signal);
    this.#control.sendSignal(signal);
  }

  /**
   * The job's state, and what each rank is doing now. The ranks go on meanwhile.
   *
   * @example
   * for (const { rank, waitingIn, stack } of (await job.status()).ranks) console.log(rank, waitingIn ?? stack?.[0]);
   */
  status(): Promise<JobStatus> {
    return this.#control.status();
  }
}
