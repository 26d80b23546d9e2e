import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import { chooseCluster } from "../clusters/choose.js";
import { resolveFramework } from "../frameworks/index.js";
import { DEFAULT_SHUTDOWN_TIMEOUT_MS } from "../../protocol/messages.js";
import { encodeConfig } from "../../protocol/metrics.js";
import { Variable } from "../../protocol/rank.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import type { Checked } from "../../support/validation/options.js";
import { toLocation } from "../../support/validation/path.js";
import { toEnvChanges } from "./environment.js";
import type { JobEvents } from "./events.js";
import { checkOutputs } from "./files/outputs.js";
import { HostPool } from "./host-pool.js";
import { Job } from "./job.js";
import {
  readDistributorOptions,
  checkStartOptions,
  type DistributorOptions,
  type StartOptions,
} from "./options.js";
import { DEFAULT_ROLE, type JobPlan, logFolderName } from "./plan.js";
import { linePrefix, terminalToDrawOn } from "./prefix.js";
import { type FileArgument, type ModuleExport, resolveTarget } from "./target.js";
import { hasOneTerminal } from "./terminal.js";

const MAX_DEPTH = 3;

/** A script that launches itself would otherwise start processes without end. */
function nextDepth(): string {
  const depth = Number(process.env[Variable.depth] ?? 0) + 1;
  if (depth <= MAX_DEPTH) return String(depth);
  throw new Error(
    `Jobs may nest ${MAX_DEPTH} deep. A module that the ranks load probably calls run() when it is imported: ` +
      "move that call to a file of its own.",
  );
}

/** A distributor with other options, whose jobs use the hosts that `original` keeps. They must ask for the same hosts. */
export let withOptions: (original: TorchDistributor, changes: DistributorOptions) => TorchDistributor;

/** Runs a function or a file on several processes. It emits the events of all its jobs. */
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

  /** As `run`, but resolves to every rank's value, in rank order. */
  runAll<Args extends unknown[], Result>(
    callable: (...args: Args) => Result,
    ...args: Args
  ): Promise<Awaited<Result>[]>;
  runAll(file: string | URL, ...args: FileArgument[]): Promise<undefined[]>;
  runAll<Result = unknown>(target: ModuleExport, ...args: unknown[]): Promise<Result[]>;
  async runAll(target: unknown, ...args: unknown[]): Promise<unknown[]> {
    return this.#start<unknown[]>(target, { args }, true).result;
  }

  /** As `run`, but returns the job, to listen to or cancel. Bad arguments throw at once. */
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
    const hasLogListeners = () => this.listenerCount("log") + job.listenerCount("log") > 0;
    const job: Job<Result> = new Job({ ...this.#plan(target, start, hasLogListeners), allResults }, this);
    return job;
  }

  #plan(
    target: unknown,
    start: StartOptions<readonly unknown[]>,
    hasLogListeners: () => boolean,
  ): Omit<JobPlan, "allResults"> {
    const { args = [], signal, timeoutMs, config, onReport } = start;
    const options = this.#options;
    const { logDir, storagePath } = options;
    const cwd = resolve(options.cwd ?? ".");
    if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
      throw invalidArgument("cwd", "a folder", cwd);
    const missing = options.files?.find((file) => !existsSync(resolve(cwd, file)));
    if (missing)
      throw invalidArgument("each of files", "a file or folder that exists", resolve(cwd, missing));

    const runId = randomUUID();
    const prints = options.stdio !== "silent";
    const framework = resolveFramework(options.framework);
    return {
      target: resolveTarget(target, [...args], cwd),
      cluster: chooseCluster({ ...options, framework, inheritStdin: prints && isatty(0) }),
      pool: this.#pool,
      framework,
      files: options.files,
      outputs: checkOutputs(options.outputs, cwd),
      host: {
        cwd,
        env: {
          ...toEnvChanges("env", options.env ?? {}),
          [Variable.depth]: nextDepth(),
          [Variable.fastPython]: options.fastPython ? "1" : null,
        },
        shutdownTimeoutMs: options.shutdownTimeoutMs ?? DEFAULT_SHUTDOWN_TIMEOUT_MS,
        logFolder: logDir && resolve(logDir, logFolderName(runId)),
        storagePath: storagePath && toLocation("storagePath", storagePath),
        checkpointConfig: options.checkpointConfig,
        hostTimeoutMs: options.hostTimeoutMs,
        config: config && encodeConfig(config),
      },
      runId,
      role: DEFAULT_ROLE,
      maxRestarts: options.maxRestarts ?? 0,
      useGpu: options.useGpu,
      nodePath: options.nodePath,
      pythonPath: options.pythonPath,
      timeoutMs: timeoutMs ?? options.timeoutMs,
      signals: [options.signal, signal].filter((given) => given !== undefined),
      onReport,
      outputTargets(_, stream) {
        const terminal = prints ? terminalToDrawOn(stream) : undefined;
        // Events and log files name each line's stream. Without those, one terminal can keep the streams in order.
        const mayMerge = stream === "stdout" && terminal && !logDir && !hasLogListeners();
        return {
          relay: true,
          file: logDir !== undefined,
          terminal,
          withStderr: mayMerge && hasOneTerminal(),
        };
      },
      prefix: prints ? (source) => linePrefix(source, DEFAULT_ROLE) : undefined,
    };
  }
}
