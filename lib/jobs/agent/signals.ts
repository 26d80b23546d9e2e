import { setTimeout as sleep } from "node:timers/promises";
import { ENDING_SIGNALS, WARNING_SIGNALS } from "../../support/system/signals.js";

/** How far apart the same signal of Slurm's may reach this process, and be passed on to it by another. */
const [EARLIER_MS, LATER_MS] = [2000, 100];

const receivedAt = new Map<NodeJS.Signals, number>();

/** For a process whose only work is to serve a job: catches the signals that would end it, and aborts instead. */
export function endingSignal(): AbortSignal {
  const ending = new AbortController();
  // A scheduler sends its warnings to every process of a job. They are meant for the ranks.
  for (const name of [...ENDING_SIGNALS, ...WARNING_SIGNALS])
    process.on(name, () => receivedAt.set(name, performance.now()));
  for (const name of ENDING_SIGNALS) process.on(name, () => ending.abort(new Error(`its agent got ${name}`)));
  return ending.signal;
}

/** Slurm signals every process of a step. So if it has just signalled the agent, the ranks need no second one. */
export async function ranksHaveGot(signal: NodeJS.Signals): Promise<boolean> {
  if (!process.env.SLURM_JOB_ID) return false;
  await sleep(LATER_MS);
  const time = receivedAt.get(signal) ?? -Infinity;
  receivedAt.delete(signal);
  return performance.now() - time < EARLIER_MS;
}
