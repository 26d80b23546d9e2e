import { ENDING_SIGNALS, WARNING_SIGNALS } from "../../support/system/signals.js";

/** For a process whose only work is to serve a job: catches the signals that would end it, and aborts instead. */
export function endingSignal(): AbortSignal {
  const ending = new AbortController();
  for (const name of ENDING_SIGNALS) process.on(name, () => ending.abort(new Error(`its agent got ${name}`)));
  // A scheduler sends its warnings to every process of a job. They are meant for the ranks.
  for (const name of WARNING_SIGNALS) process.on(name, () => {});
  return ending.signal;
}
