import { ENDING_SIGNALS, shouldOutliveHangUp, WARNING_SIGNALS } from "../../support/system/signals.js";
import type { Job } from "../../jobs/launcher/job.js";
import { note } from "../note.js";

const ECHO_MS = 50;

/**
 * Passes the command's signals on to its ranks. `chosen` is --signals-to-handle.
 * Returns a function that gives the signal that ended the job, if one did.
 */
export function forwardSignals(
  job: Job,
  chosen: NodeJS.Signals[] | undefined,
): () => NodeJS.Signals | undefined {
  const ending = new Set(
    chosen ?? ENDING_SIGNALS.filter((signal) => signal !== "SIGHUP" || !shouldOutliveHangUp()),
  );
  let received: NodeJS.Signals | undefined;
  let receivedAt = 0;

  function end(signal: NodeJS.Signals): void {
    // A scheduler, a shell and npm may each pass the same signal on. Only a person's second Ctrl-C means "now".
    if (received && (signal !== "SIGINT" || performance.now() - receivedAt < ECHO_MS)) return;
    receivedAt = performance.now();
    note(received ? "killing the ranks" : `stopping the ranks after ${signal}. Ctrl-C kills them at once`);
    job.cancel(received ? "SIGKILL" : signal);
    received ??= signal;
  }

  for (const signal of ending) process.on(signal, () => end(signal));
  for (const signal of WARNING_SIGNALS)
    if (!ending.has(signal)) process.on(signal, () => job.sendSignal(signal));
  if (!ending.has("SIGHUP")) process.on("SIGHUP", () => note("ignoring SIGHUP; see --signals-to-handle"));
  return () => received;
}
