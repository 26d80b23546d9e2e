/** Readies a Node process that is a rank, ours or torchrun's. In any other process it does nothing. */
import { isMainThread } from "node:worker_threads";
import { toErrorRecord, writeErrorFile } from "../protocol/error-file.js";
import { announceError, announceExit } from "./agent-link.js";
import { takeMasterPortOnListen } from "./agent-store.js";
import { makeBlocking } from "./blocking.js";
import { startStatusThread } from "./status.js";

function recordFatalError(errorFile: string, error: unknown): void {
  if (process.listenerCount("uncaughtException") > 0 || process.hasUncaughtExceptionCaptureCallback()) return;
  try {
    const record = toErrorRecord(error);
    try {
      writeErrorFile(errorFile, record);
    } catch {
      announceError(errorFile, record);
    }
  } catch {
    // Node is about to print the error, and a second one from here would hide it.
  }
  process.on("exit", announceExit);
}

const errorFile = process.env.TORCHELASTIC_ERROR_FILE;
if (errorFile && isMainThread) {
  makeBlocking(process.stdout);
  makeBlocking(process.stderr);
  takeMasterPortOnListen();
  startStatusThread();
  // A process that is reused has another file for each run.
  process.on("uncaughtExceptionMonitor", (error) =>
    recordFatalError(process.env.TORCHELASTIC_ERROR_FILE ?? errorFile, error),
  );
}
