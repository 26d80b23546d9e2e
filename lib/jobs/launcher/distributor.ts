import { EventEmitter } from "node:events";
import { encodeConfig } from "../../protocol/metrics.js";
import type { Checked } from "../../support/validation/options.js";
import type { JobEvents } from "./events.js";
import { HostPool } from "./host-pool.js";
import { Job } from "./job.js";
import { type JobOrder, planJob, workingFolder } from "./job-plan.js";
import {
  checkStartOptions,
  checkSubmitOptions,
  type DistributorOptions,
  readDistributorOptions,
  type StartOptions,
  type SubmitOptions,
} from "./options.js";
import { type FileArgument, type ModuleExport, resolveTarget } from "./target.js";

/** A distributor with other options, whose jobs use the hosts that `original` keeps. They must ask for the same hosts. */
export let withOptions: (original: TorchDistributor, changes: DistributorOptions) => TorchDistributor;

/**
 * Runs a function or a file on several processes, called ranks, on this machine or on a cluster. It emits the events of
 * all its jobs.
 *
 * @param options How many ranks there are, where they run, and what happens when one fails.
 * @example
 * const distributor = new TorchDistributor({ numProcesses: 2 });
 * const rankZero = await distributor.run((greeting) => `${greeting}, rank ${getContext().rank}`, "Hello");
 */
export class TorchDistributor extends EventEmitter<JobEvents> {
  readonly #options: Checked<DistributorOptions>;
  #pool?: HostPool;
  #closed: Promise<unknown> = Promise.resolve();

  static {
    withOptions = (original, changes) => {
      const distributor = new TorchDistributor({ ...original.#options, ...changes });
      distributor.#pool = original.#pool;
      return distributor;
    };
  }

  constructor(options: DistributorOptions = {}) {
    super();
    this.#options = readDistributorOptions(options);
    if (this.#options.reuseRanks) this.#pool = new HostPool();
  }

  /**
   * Calls your function with `args` on every rank, and resolves to rank 0's value. A file gets `args` on its command
   * line, and resolves to `undefined`. If any rank fails, this rejects with a `TrainingError`.
   *
   * @example
   * const loss = await distributor.run(train, { lr: 0.1 });
   * await distributor.run("train.py", "--epochs", 3);
   */
  run<Args extends unknown[], Result>(
    callable: (...args: Args) => Result,
    ...args: Args
  ): Promise<Awaited<Result>>;
  run(file: string | URL, ...args: FileArgument[]): Promise<undefined>;
  run<Result = unknown>(target: ModuleExport, ...args: unknown[]): Promise<Result>;
  async run(target: unknown, ...args: unknown[]): Promise<unknown> {
    return this.#start(target, { args }).result;
  }

  /**
   * As `run`, but resolves to every rank's value, in rank order.
   *
   * @example
   * const devices = await distributor.runAll(() => getContext().device);
   */
  runAll<Args extends unknown[], Result>(
    callable: (...args: Args) => Result,
    ...args: Args
  ): Promise<Awaited<Result>[]>;
  runAll(file: string | URL, ...args: FileArgument[]): Promise<undefined[]>;
  runAll<Result = unknown>(target: ModuleExport, ...args: unknown[]): Promise<Result[]>;
  async runAll(target: unknown, ...args: unknown[]): Promise<unknown[]> {
    return this.#start<unknown[]>(target, { args }, true).result;
  }

  /**
   * As `run`, but returns the job, to listen to or cancel. Bad arguments throw at once.
   *
   * @param options The function's `args`, and this job's own deadline, signal and config.
   * @example
   * const job = distributor.start(train, { args: [{ lr: 0.1 }], timeoutMs: 60_000 });
   * job.on("log", ({ rank, line }) => console.log(rank, line));
   * await job.result;
   */
  start<Args extends unknown[], Result>(
    callable: (...args: Args) => Result,
    options?: StartOptions<Args>,
  ): Job<Awaited<Result>>;
  start(file: string | URL, options?: StartOptions<readonly FileArgument[]>): Job<undefined>;
  start<Result = unknown>(target: ModuleExport, options?: StartOptions): Job<Result>;
  start(target: unknown, options: StartOptions<readonly unknown[]> = {}): Job {
    checkStartOptions(options);
    return this.#start(target, options);
  }

  /**
   * Starts a job that outlives this process, and resolves to its id once the job is accepted. `Job.attach(id)` finds it
   * again. On Slurm, outside an allocation, it is a batch job. The distributor's `signal` and listeners do not reach it.
   *
   * @example
   * const id = await new TorchDistributor({ numProcesses: 4 }).submit(train, { args: [{ lr: 0.1 }], name: "baseline" });
   */
  submit<Args extends unknown[]>(
    callable: (...args: Args) => unknown,
    options?: SubmitOptions<Args>,
  ): Promise<string>;
  submit(file: string | URL, options?: SubmitOptions<readonly FileArgument[]>): Promise<string>;
  submit(target: ModuleExport, options?: SubmitOptions): Promise<string>;
  async submit(target: unknown, given: SubmitOptions<readonly unknown[]> = {}): Promise<string> {
    checkSubmitOptions(given);
    this.#options.signal?.throwIfAborted();
    const order = this.#order(target, given);
    order.options = { ...order.options, signal: undefined, stdio: "silent" };
    const plan = planJob(order);
    const { needsBatch, submitJob } = await import("./background/submit.js");
    const { cluster, localMode, numProcesses = 1, processesPerNode, useGpu, nodePath } = order.options;
    const size = { numProcesses, processesPerNode, useGpu, framework: plan.framework };
    const batch = !localMode && needsBatch(cluster) ? { options: cluster, size, plan } : undefined;
    await submitJob({ id: plan.id, script: "jobs/launcher/background/main.js", order, nodePath, batch });
    return plan.id;
  }

  /**
   * Ends the hosts and ranks that `reuseRanks` keeps, and resolves when nothing of them is left. Jobs that are running
   * finish first. A later run starts new ones.
   */
  async close(): Promise<void> {
    if (!this.#pool) return;
    this.#closed = Promise.all([this.#closed.catch(() => {}), this.#pool.close()]);
    this.#pool = new HostPool();
    await this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #start<Result>(target: unknown, start: StartOptions<readonly unknown[]>, allResults = false): Job<Result> {
    const { signal, onReport } = start;
    const hasLogListeners = () => this.listenerCount("log") + job.listenerCount("log") > 0;
    const plan = planJob(this.#order(target, start), hasLogListeners);
    const signals = signal ? [...plan.signals, signal] : plan.signals;
    const job: Job<Result> = new Job({ ...plan, pool: this.#pool, signals, onReport, allResults }, this);
    return job;
  }

  #order(
    target: unknown,
    { args = [], timeoutMs, config, name }: SubmitOptions<readonly unknown[]>,
  ): JobOrder {
    const options = { ...this.#options, timeoutMs: timeoutMs ?? this.#options.timeoutMs };
    return {
      options,
      target: resolveTarget(target, [...args], workingFolder(options)),
      name,
      config: config && encodeConfig(config),
    };
  }
}
