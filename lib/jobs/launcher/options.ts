import { checkCluster, type ClusterOptions } from "../clusters/kinds.js";
import { resolveFramework, type FrameworkName } from "../frameworks/index.js";
import type { FrameworkWrapper } from "../frameworks/wrapper.js";
import { checkInteger, checkOneOf, checkType, invalidArgument } from "../../support/validation/arguments.js";
import {
  type Check,
  checkArray,
  checkBoolean,
  checkDuration,
  checkEach,
  checkPath,
  checkSignal,
} from "../../support/validation/checks.js";
import { toEnvChanges } from "./environment.js";
import type { ReportEvent } from "./events.js";
import { MAX_PROCESSES, MAX_PROCESSES_PER_HOST } from "./plan.js";

export interface DistributorOptions {
  /** Ranks in all. The default is 1. */
  numProcesses?: number;
  /** The default is true, unless `cluster` is given. False runs on that, or in the Slurm allocation that we are in. */
  localMode?: boolean;
  cluster?: ClusterOptions;
  /** On a cluster, the most ranks that a node gets. The default is 1. */
  processesPerNode?: number;
  /** By default, true if each rank can have a usable GPU. True with too few GPUs is an error. */
  useGpu?: boolean;
  /** Says how each process is started. The default is `"pytorch"`. */
  framework?: FrameworkName | FrameworkWrapper;
  /** How often a failure restarts all ranks. The default is 0. */
  maxRestarts?: number;
  /** A deadline for each job, restarts included. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Between SIGTERM and SIGKILL. The default is 30 seconds. */
  shutdownTimeoutMs?: number;
  /** `"inherit"` prints each line with its rank. `"silent"` prints nothing, and events still fire. */
  stdio?: "inherit" | "silent";
  /** More files and folders that the ranks need. Local ranks find them where they are. */
  files?: readonly string[];
  /** Added to the ranks' environment. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  /** The ranks' working directory, from which a file to run is also found. */
  cwd?: string;
  /** Keeps each rank's output and error file, in torchrun's layout. */
  logDir?: string;
  /** Keeps checkpoints. A later job with the same path resumes from the latest. */
  storagePath?: string;
  nodePath?: string;
  /** The default is `PYTHON_EXEC`, or else `python3`. */
  pythonPath?: string;
}

export interface StartOptions<Args extends readonly unknown[] = unknown[]> {
  args?: Args;
  /** Ends this job, as does the distributor's own signal. */
  signal?: AbortSignal;
  /** Replaces the distributor's `timeoutMs`. */
  timeoutMs?: number;
  /** Plain data, which every rank finds in its context. */
  config?: Record<string, unknown>;
  /** A rank's `report()` returns only once this has settled. If it fails, the job does. */
  onReport?: (report: ReportEvent) => unknown;
}

const DISTRIBUTOR_CHECKS: Record<keyof DistributorOptions, Check> = {
  numProcesses: (name, value) => checkInteger(name, value, 1, MAX_PROCESSES),
  localMode: checkBoolean,
  useGpu: checkBoolean,
  cluster: (_, value) => checkCluster(value),
  processesPerNode: (name, value) => checkInteger(name, value, 1, MAX_PROCESSES_PER_HOST),
  framework: (_, value) => resolveFramework(value as FrameworkWrapper),
  maxRestarts: (name, value) => checkInteger(name, value, 0),
  timeoutMs: checkDuration,
  signal: checkSignal,
  shutdownTimeoutMs: checkDuration,
  stdio: (name, value) => checkOneOf(name, value, ["inherit", "silent"]),
  files(name, value) {
    checkArray(name, value);
    (value as unknown[]).forEach((file, index) => checkPath(`${name}[${index}]`, file));
  },
  env: toEnvChanges,
  cwd: checkPath,
  logDir: checkPath,
  storagePath: checkPath,
  nodePath: checkPath,
  pythonPath: checkPath,
};

const START_CHECKS: Record<keyof StartOptions, Check> = {
  args: checkArray,
  config(name, value) {
    if (typeof value !== "object" || value === null || Array.isArray(value))
      throw invalidArgument(name, "an object", value);
  },
  onReport: (name, value) => checkType(name, value, "function"),
  signal: checkSignal,
  timeoutMs: checkDuration,
};

export function checkDistributorOptions(options: DistributorOptions): void {
  checkEach("TorchDistributor", options, DISTRIBUTOR_CHECKS);
  const { cluster, localMode = !cluster, numProcesses = 1 } = options;
  if (localMode) checkInteger("numProcesses", numProcesses, 1, MAX_PROCESSES_PER_HOST);
}

export function checkStartOptions(options: StartOptions<readonly unknown[]>): void {
  checkEach("start()", options, START_CHECKS);
}
