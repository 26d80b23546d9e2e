/** Turns a distributor's options into the plan of one job. */
import { randomUUID } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import { DEFAULT_SHUTDOWN_TIMEOUT_MS } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import type { Checked } from "../../support/validation/options.js";
import { toLocation } from "../../support/validation/path.js";
import { chooseCluster } from "../clusters/choose.js";
import { resolveFramework } from "../frameworks/index.js";
import { toEnvChanges } from "./environment.js";
import { checkOutputs } from "./files/outputs.js";
import type { DistributorOptions } from "./options.js";
import { DEFAULT_ROLE, type JobPlan, logFolderName, newJobId } from "./plan.js";
import { linePrefix, terminalToDrawOn } from "./prefix.js";
import type { Target } from "./target.js";
import { hasOneTerminal } from "./terminal.js";

/** What the user asked for, in a form that can be handed to a driver in the background. */
export interface JobOrder {
  options: Checked<DistributorOptions>;
  target: Target;
  name?: string;
  /** As `encodeConfig` makes it. */
  config?: string;
}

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

export function workingFolder(options: JobOrder["options"]): string {
  const cwd = resolve(options.cwd ?? ".");
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw invalidArgument("cwd", "a folder", cwd);
  const missing = options.files?.find((file) => !existsSync(resolve(cwd, file)));
  if (missing) throw invalidArgument("each of files", "a file or folder that exists", resolve(cwd, missing));
  return cwd;
}

export function planJob({ options, target, name, config }: JobOrder, hasLogListeners = () => true): JobPlan {
  const { logDir, storagePath, maxRestarts = 0 } = options;
  const cwd = workingFolder(options);
  const runId = randomUUID();
  const logFolder = logDir && resolve(logDir, logFolderName(runId));
  const prints = options.stdio !== "silent";
  const framework = resolveFramework(options.framework);
  return {
    id: newJobId(),
    name,
    target,
    cluster: chooseCluster({ ...options, framework, inheritStdin: prints && isatty(0) }),
    framework,
    files: options.files,
    outputs: checkOutputs(options.outputs, cwd),
    host: {
      cwd,
      env: {
        ...toEnvChanges("env", options.env ?? {}),
        [Variable.depth]: nextDepth(),
        // A job that a background job's rank starts would inherit it.
        [Variable.storesResult]: null,
        [Variable.fastPython]: options.fastPython ? "1" : null,
      },
      shutdownTimeoutMs: options.shutdownTimeoutMs ?? DEFAULT_SHUTDOWN_TIMEOUT_MS,
      logFolder,
      storagePath: storagePath && toLocation("storagePath", storagePath),
      checkpointConfig: options.checkpointConfig,
      hostTimeoutMs: options.hostTimeoutMs,
      config,
    },
    records: logFolder ? [{ folder: logFolder }] : [],
    runId,
    role: DEFAULT_ROLE,
    maxRestarts,
    standbyRanks: options.standbyRanks,
    useGpu: options.useGpu,
    nodePath: options.nodePath,
    execArgv: options.execArgv,
    pythonPath: options.pythonPath,
    timeoutMs: options.timeoutMs,
    signals: options.signal ? [options.signal] : [],
    allResults: false,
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
