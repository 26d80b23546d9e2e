import { existsSync } from "node:fs";
import { constants } from "node:os";
import { inspect } from "node:util";
import { Command, type ParseOptionsResult } from "commander";
import { signalExitCode } from "../../support/system/signals.js";
import { Job } from "../../jobs/launcher/job.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { toErrorRecord, writeErrorFile } from "../../protocol/error-file.js";
import { note } from "../note.js";
import { printResult } from "../print.js";
import { isSpareDriver } from "./cluster.js";
import { normalizeArguments, type RunFlags, runFlags } from "./flags.js";
import { planRun } from "./plan.js";
import { forwardSignals } from "./signals.js";

class TorchrunCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    return super.parseOptions(normalizeArguments(args, this.options));
  }
}

const LAST_LINES = 30;

/** Prints the failure, passes it on to a launcher above us, and gives the exit code. */
function reportFailure(error: TrainingError, logsWereHidden: boolean): number {
  const { cause, exitCode, signal, message, logTail } = error;
  const hasStack = cause instanceof Error && cause.stack?.includes("\n");
  const details = hasStack && (cause.cause === undefined ? cause.stack : inspect(cause));
  // Without a stack, the message has the last lines already.
  const lastLines =
    hasStack && logsWereHidden && ["Its last lines:", ...logTail.slice(-LAST_LINES)].join("\n  ");
  note([message, lastLines, details].filter(Boolean).join("\n\n"));

  const errorFile = process.env.TORCHELASTIC_ERROR_FILE;
  try {
    if (errorFile)
      writeErrorFile(
        errorFile,
        toErrorRecord(cause ?? error),
        signal ? -constants.signals[signal] : exitCode,
      );
  } catch (failure) {
    // The exit code is still to be the rank's.
    note((failure as Error).message);
  }
  return signal ? signalExitCode(signal) : exitCode || 1;
}

async function run(file: string, args: string[], flags: RunFlags): Promise<void> {
  if (isSpareDriver(flags)) return;
  const { plan, logs } = await planRun(file, args, flags);
  if (flags.dryRun) return printResult(await plan.cluster.describe!());
  const job = new Job(plan);
  const endingSignal = forwardSignals(job, flags.signalsToHandle);
  logs.duplicateLines(job);
  try {
    await job.result;
  } catch (error) {
    if (!(error instanceof TrainingError)) throw error;
    const signal = endingSignal();
    if (!signal || error.failures.length > 0) process.exitCode = reportFailure(error, logs.hidesOutput);
    if (signal) process.exitCode = signalExitCode(signal);
  } finally {
    if (logs.folder && !flags.logDir && existsSync(logs.folder)) note(`the logs are in ${logs.folder}`);
  }
}

export default function runCommand(): Command {
  const command = new TorchrunCommand()
    .description(
      "Start a script on several processes. Takes torchrun's flags, with dashes or underscores, " +
        "and its PET_ variables.",
    )
    .argument("<file>", "a .js, .mjs, .cjs, .ts or .mts file for Node; any other for Python")
    .argument("[args...]", "passed to it untouched")
    .action(run);
  for (const [heading, options] of Object.entries(runFlags())) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  return command;
}
