/** One command as a job of one rank, so that the supervisor looks after it as it does any other. */
import { randomUUID } from "node:crypto";
import type { Cluster, ClusterRequest } from "../jobs/clusters/cluster.js";
import { Variable } from "../protocol/rank.js";
import { signalExitCode } from "../support/system/signals.js";
import type { FrameworkWrapper } from "../jobs/frameworks/wrapper.js";
import { checkEnv, toEnvChanges } from "../jobs/launcher/environment.js";
import { Job } from "../jobs/launcher/job.js";
import { newJobId, DEFAULT_ROLE, type Staging } from "../jobs/launcher/plan.js";
import { TrainingError } from "../jobs/launcher/training-error.js";
import { DEFAULT_SHUTDOWN_TIMEOUT_MS, type StreamName } from "../protocol/messages.js";
import {
  type Check,
  checkDuration,
  checkFunction,
  checkSignal,
  choiceOf,
} from "../support/validation/checks.js";

export interface LogLine {
  stream: StreamName;
  /** Without its line break. */
  line: string;
}

export interface CommandOptions {
  /** Added to the environment that the command finds there. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  /** Stops the command. */
  signal?: AbortSignal;
  /** A deadline for the upload and the command. */
  timeoutMs?: number;
  /** Between SIGTERM and SIGKILL. The default is 30 seconds. */
  shutdownTimeoutMs?: number;
  /** `"inherit"`, the default, prints each line as it comes. */
  stdio?: "inherit" | "silent";
  /** Gets each line that the command prints. */
  onLog?: (line: LogLine) => void;
}

export const COMMAND_CHECKS: Record<keyof CommandOptions, Check> = {
  env: checkEnv,
  signal: checkSignal,
  timeoutMs: checkDuration,
  shutdownTimeoutMs: checkDuration,
  stdio: choiceOf(["inherit", "silent"]),
  onLog: checkFunction,
};

export interface CommandExit {
  /** As a shell gives it: 128 + n after signal n, and 126 or 127 for a program that cannot be run or found. */
  exitCode: number;
  /** The signal that killed the command, if one did. */
  signal: NodeJS.Signals | undefined;
}

/** Where a command runs. */
export interface Site {
  cluster(request: ClusterRequest): Cluster;
  cwd: string;
  staging?: Staging;
  /** Asked for just before the command starts. */
  folders(): { input: string; output: string };
}

function wrapperFor(argv: readonly string[], site: Site): FrameworkWrapper {
  return {
    name: "command",
    command() {
      const { input, output } = site.folders();
      // A command may run torchrun or mpirun, whose ranks must not take our word that they are rank 0 of 1.
      const env = {
        INPUT_WORKSPACE: input,
        OUTPUT_WORKSPACE: output,
        PWD: input,
        [Variable.context]: undefined,
      };
      return { argv, env };
    },
  };
}

/** Resolves however the command itself ends, and rejects if it could not run to its end. */
export async function runCommand(
  argv: readonly string[],
  site: Site,
  options: CommandOptions,
): Promise<CommandExit> {
  const { env = {}, signal, timeoutMs, shutdownTimeoutMs = DEFAULT_SHUTDOWN_TIMEOUT_MS, onLog } = options;
  const prints = options.stdio !== "silent";
  const framework = wrapperFor(argv, site);
  const job = new Job({
    id: newJobId(),
    target: { kind: "program", path: argv[0]!, args: argv.slice(1) },
    cluster: site.cluster({ numProcesses: 1, stated: {}, framework }),
    framework,
    staging: site.staging,
    // Python holds back what it prints to a pipe.
    host: { cwd: site.cwd, env: { PYTHONUNBUFFERED: "1", ...toEnvChanges("env", env) }, shutdownTimeoutMs },
    runId: randomUUID(),
    role: DEFAULT_ROLE,
    maxRestarts: 0,
    useGpu: false,
    timeoutMs,
    signals: signal ? [signal] : [],
    allResults: false,
    outputTargets: () => ({ relay: true, file: false }),
    prefix: prints ? () => "" : undefined,
  });
  job.on("log", ({ stream, line }) => onLog?.({ stream, line }));
  try {
    await job.result;
    return { exitCode: 0, signal: undefined };
  } catch (error) {
    if (!(error instanceof TrainingError) || error.reason !== "failed" || error.rank === undefined)
      throw error;
    // A program that never started has left no word of its own.
    if (error.logTail.length === 0 && error.cause instanceof Error) {
      if (prints) console.error("%s", error.cause.message);
      onLog?.({ stream: "stderr", line: error.cause.message });
    }
    return {
      exitCode: error.signal ? signalExitCode(error.signal) : error.exitCode!,
      signal: error.signal,
    };
  }
}
