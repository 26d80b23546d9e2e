import { randomUUID } from "node:crypto";
import { existsSync, renameSync, statSync } from "node:fs";
import { join, resolve, sep } from "node:path";
import { openCluster } from "../jobs/clusters/kinds.js";
import { checkOneToken, REMOTE_CHECKS, type ServerAccess } from "../jobs/clusters/remote/options.js";
import { TrainingError } from "../jobs/launcher/training-error.js";
import { type FileEntry, listFiles } from "../jobs/link/transfer/index.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { checkBoolean, checkFunction, checkWords, integerFrom } from "../support/validation/checks.js";
import { type Checked, readOptions, required, type Rule } from "../support/validation/options.js";
import { checkPath } from "../support/validation/path.js";
import {
  COMMAND_CHECKS,
  type CommandExit,
  type CommandOptions,
  type LogLine,
  runCommand,
  type Site,
} from "./command.js";
import { Draft } from "./draft.js";
import { type Download, Folders, INPUT, type TransferOptions } from "./folders.js";
import { LogFile } from "./log-file.js";

export interface ExecuteOptions extends CommandOptions, TransferOptions {
  /** Its copy is the command's working directory and `INPUT_WORKSPACE`. Left out, that is empty. */
  inputDir?: string | URL;
  /** A program on the server and its arguments. No shell reads them. */
  command: readonly string[];
  /** Gets what the command wrote to `OUTPUT_WORKSPACE`. It must be absent or empty. */
  outputDir: string | URL;
  /** Gets each line as it comes. By default the log arrives with the output, as `remote.log` in `outputDir`. */
  logFile?: string | URL;
  /** Sends what a link leads to even if that is outside `inputDir`. By default such a link is an error. */
  followLinks?: boolean;
}

export interface ExecuteResult extends CommandExit, Download {
  logFile: string;
}

const EXECUTE_CHECKS: Record<keyof ExecuteOptions, Rule> = {
  ...COMMAND_CHECKS,
  inputDir(name, value) {
    const path = checkPath(name, value);
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path;
    throw invalidArgument(name, "a folder that exists", path);
  },
  command: required((name, value) => {
    if (!Array.isArray(value) || !value[0])
      throw invalidArgument(name, 'a program and its arguments, such as ["python3", "train.py"]', value);
    checkWords(name, value);
  }),
  outputDir: required(checkPath),
  logFile: checkPath,
  followLinks: checkBoolean,
  onProgress: checkFunction,
  maxOutputBytes: integerFrom(0),
  maxOutputFiles: integerFrom(0),
};

function readExecuteOptions(given: ExecuteOptions): Checked<ExecuteOptions> {
  const options = readOptions("execute()", given, EXECUTE_CHECKS);
  const { logFile, outputDir } = options;
  if (logFile && resolve(logFile).startsWith(resolve(outputDir) + sep))
    throw invalidArgument("logFile", "outside outputDir, which appears only when it is whole", logFile);
  return options;
}

async function listInput({ inputDir, followLinks }: Checked<ExecuteOptions>): Promise<FileEntry[]> {
  if (inputDir === undefined) return [];
  return listFiles(inputDir, {
    confined: !followLinks,
    onSkip(file, reason) {
      const advice = reason.includes("leaves") ? "Remove it, or set followLinks." : "Remove it.";
      throw new Error(`${file} cannot be sent: ${reason}. ${advice}`);
    },
  });
}

/** Gives the log in the draft a name that the command has not used. Returns its path once that is published. */
function fileLog(log: LogFile, draft: Draft): string {
  let name = "remote.log";
  for (let copy = 1; existsSync(join(draft.path, name)); copy++) name = `remote-${copy}.log`;
  renameSync(log.path, join(draft.path, name));
  return join(draft.target, name);
}

function lostOutput({ exitCode }: CommandExit, { reason, message, cause }: TrainingError): TrainingError {
  const text = `The command exited with code ${exitCode}, but its output did not come back: ${message}.`;
  return Object.assign(new TrainingError(reason, text, { cause }), { exitCode });
}

/**
 * Runs commands on a machine that runs `torch-distributor serve`. Each command has a connection and a folder of its
 * own.
 *
 * @param options The server's address, its token and its certificate.
 *
 * @example
 * const executor = new RemoteExecutor({ address: "gpu-box", tokenFile: "token", ca: "cert.pem" });
 * await executor.execute({ command: ["nvidia-smi"], outputDir: "results" });
 */
export class RemoteExecutor {
  readonly #access: ServerAccess;

  constructor(options: ServerAccess) {
    this.#access = readOptions("RemoteExecutor", options, REMOTE_CHECKS);
    checkOneToken(this.#access);
  }

  /**
   * Sends `inputDir` to the server, runs `command` in the copy, and brings back the log and what the command wrote to
   * `OUTPUT_WORKSPACE`.
   *
   * An exit code other than 0 is a result like any other. It rejects only if the server refuses or is lost, a
   * transfer fails, time runs out, or `signal` aborts.
   *
   * @param given The command, its folders and its limits.
   * @returns The exit code, the files that came back, and the log's path.
   *
   * @example
   * const { exitCode, files } = await executor.execute({
   *   inputDir: "experiment",
   *   command: ["python3", "train.py", "--epochs", "3"],
   *   outputDir: "results",
   * });
   */
  async execute(given: ExecuteOptions): Promise<ExecuteResult> {
    const options = readExecuteOptions(given);
    const input = await listInput(options);
    const draft = new Draft(options.outputDir);
    const { run, download, logFile } = await this.#fill(draft, input, options).catch(
      async (error: unknown) => {
        await draft.discard();
        throw error;
      },
    );
    // What a command wrote before its time ran out is worth having too.
    draft.publish();
    if (run.status === "rejected") throw run.reason;
    return { ...run.value, ...download, logFile };
  }

  /** Rejects unless the draft holds the whole output. */
  async #fill(draft: Draft, input: FileEntry[], options: Checked<ExecuteOptions>) {
    const folders = new Folders(input, draft.path, options);
    const site: Site = {
      cluster: (request) => openCluster({ kind: "remote", ...this.#access }, request),
      cwd: INPUT,
      staging: folders,
      folders: () => folders.enter(),
    };
    const log = new LogFile(resolve(options.logFile ?? join(draft.path, `${randomUUID()}.log`)));
    const onLog = (event: LogLine) => {
      log.add(event.line);
      options.onLog?.(event);
    };
    const [run] = await Promise.allSettled([runCommand(options.command, site, { ...options, onLog })]);
    log.close();
    const download = await folders.download().catch((error: TrainingError) => {
      throw run.status === "rejected" ? run.reason : lostOutput(run.value, error);
    });
    return { run, download, logFile: options.logFile ? log.path : fileLog(log, draft) };
  }
}
