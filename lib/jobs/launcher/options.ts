import { type CheckpointConfig, MIN_HOST_TIMEOUT_MS } from "../../protocol/messages.js";
import { checkCheckpointConfig } from "../checkpoints/retention.js";
import { checkCluster, type ClusterOptions } from "../clusters/kinds.js";
import { resolveFramework, type FrameworkName } from "../frameworks/index.js";
import type { FrameworkWrapper } from "../frameworks/wrapper.js";
import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";
import {
  arrayOf,
  type Check,
  checkArray,
  checkBoolean,
  checkDuration,
  checkFunction,
  checkObject,
  checkSignal,
  choiceOf,
  integerFrom,
  MAX_DURATION_MS,
} from "../../support/validation/checks.js";
import { type Checked, readOptions } from "../../support/validation/options.js";
import { checkLocation, checkPath } from "../../support/validation/path.js";
import { checkEnv } from "./environment.js";
import type { ReportEvent } from "./events.js";
import { checkExecArgv } from "./node-flags.js";
import { MAX_PROCESSES, MAX_PROCESSES_PER_HOST } from "./plan.js";

export interface DistributorOptions {
  /** Ranks in all. The default is 1, or what a Slurm allocation or an MPI hostfile has room for. */
  numProcesses?: number;
  /** The default is true, unless `cluster` is given. False runs on that, or in the Slurm allocation that we are in. */
  localMode?: boolean;
  cluster?: ClusterOptions;
  /** On a cluster, the most ranks that a node gets. The default is 1, unless an allocation or a hostfile says. */
  processesPerNode?: number;
  /** By default, true if each rank can have a usable GPU. True with too few GPUs is an error. */
  useGpu?: boolean;
  /** Says how each process is started. The default is `"pytorch"`. */
  framework?: FrameworkName | FrameworkWrapper;
  /** How often a failure restarts all ranks. The default is 0. */
  maxRestarts?: number;
  /** Each Python rank gets a second process that has imported PyTorch, and takes its place at a restart. */
  standbyRanks?: boolean;
  /** Keeps the hosts, and the processes that ran a function, for the next run, until `close()`. */
  reuseRanks?: boolean;
  /** A deadline for each job, restarts included. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Between SIGTERM and SIGKILL. The default is 30 seconds. */
  shutdownTimeoutMs?: number;
  /** How long a host may be silent, and how long a restart waits for hosts. The default is 2 minutes. */
  hostTimeoutMs?: number;
  /** `"inherit"` prints each line with its rank. `"silent"` prints nothing, and events still fire. */
  stdio?: "inherit" | "silent";
  /** More files and folders that the ranks need. Local ranks find them where they are. */
  files?: readonly (string | URL)[];
  /** Files and folders inside `cwd` that come back from a cluster's hosts when the job ends, after a failure too. */
  outputs?: readonly (string | URL)[];
  /** Added to the ranks' environment. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  /** The ranks' working directory, from which a file to run is also found. */
  cwd?: string | URL;
  /** Keeps each job's reports and outcome, and each rank's output and error file, in torchrun's layout. */
  logDir?: string | URL;
  /** A folder or `s3://bucket/prefix` that keeps checkpoints. A later job with the same one resumes from the latest. */
  storagePath?: string | URL;
  /** Which checkpoints stay. The default is all, or without a `storagePath` the latest three. */
  checkpointConfig?: CheckpointConfig;
  nodePath?: string | URL;
  /** Node's flags for Node ranks. `--inspect` gives each rank a port of its own. The default is the driver's heap limits. */
  execArgv?: readonly string[];
  /** The default is `PYTHON_EXEC`, or else `python3`. */
  pythonPath?: string | URL;
  /** Python ranks get our matrix kernels, and shared memory for each Gloo group on one host. The default is false. */
  fastPython?: boolean;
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

export interface SubmitOptions<Args extends readonly unknown[] = unknown[]> extends Pick<
  StartOptions<Args>,
  "args" | "timeoutMs" | "config"
> {
  /** Shown in the list of jobs. It finds the job as its id does. */
  name?: string;
}

const DISTRIBUTOR_CHECKS: Record<keyof DistributorOptions, Check> = {
  numProcesses: integerFrom(1, MAX_PROCESSES),
  localMode: checkBoolean,
  useGpu: checkBoolean,
  cluster: (_, value) => checkCluster(value),
  processesPerNode: integerFrom(1, MAX_PROCESSES_PER_HOST),
  framework: (_, value) => void resolveFramework(value as FrameworkWrapper),
  maxRestarts: integerFrom(0),
  standbyRanks: checkBoolean,
  reuseRanks: checkBoolean,
  timeoutMs: checkDuration,
  signal: checkSignal,
  shutdownTimeoutMs: checkDuration,
  hostTimeoutMs: integerFrom(MIN_HOST_TIMEOUT_MS, MAX_DURATION_MS),
  stdio: choiceOf(["inherit", "silent"]),
  files: arrayOf(checkPath),
  outputs: arrayOf(checkPath),
  env: checkEnv,
  cwd: checkPath,
  logDir: checkPath,
  storagePath: checkLocation,
  checkpointConfig: checkCheckpointConfig,
  nodePath: checkPath,
  execArgv: checkExecArgv,
  pythonPath: checkPath,
  fastPython: checkBoolean,
};

const START_CHECKS: Record<keyof StartOptions, Check> = {
  args: checkArray,
  config: checkObject,
  onReport: checkFunction,
  signal: checkSignal,
  timeoutMs: checkDuration,
};

export function readDistributorOptions(given: DistributorOptions): Checked<DistributorOptions> {
  const options = readOptions("TorchDistributor", given, DISTRIBUTOR_CHECKS);
  const { cluster, localMode = !cluster, numProcesses = 1 } = options;
  if (localMode) checkInteger("numProcesses", numProcesses, 1, MAX_PROCESSES_PER_HOST);
  return options;
}

export function checkStartOptions(options: StartOptions<readonly unknown[]>): void {
  readOptions("start()", options, START_CHECKS);
}

export const checkJobName: Check = (parameter, name) => {
  if (typeof name !== "string" || !/^[^\p{Cc}]{1,200}$/u.test(name))
    throw invalidArgument(parameter, "a line of 1 to 200 characters", name);
};

export function checkSubmitOptions(options: SubmitOptions<readonly unknown[]>): void {
  const { args, config, timeoutMs } = START_CHECKS;
  readOptions("submit()", options, { args, config, timeoutMs, name: checkJobName });
}
