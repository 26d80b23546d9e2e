import { constants } from "node:os";
import { inspect } from "node:util";
import type { TrainingError } from "../jobs/launcher/training-error.js";
import { toErrorRecord, writeErrorFile } from "../protocol/error-file.js";
import { signalExitCode } from "../support/system/signals.js";
import { note } from "./note.js";

const LAST_LINES = 30;

/** Prints the failure, passes it on to a launcher above us, and gives the exit code. */
export function reportFailure(error: TrainingError, logsWereHidden: boolean): number {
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
