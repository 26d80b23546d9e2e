/** How a background job stands, judged from outside its driver. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isLocked } from "../../../support/records/lock.js";
import { batchState, reasonIn } from "../../clusters/slurm/batch.js";
import { errorOf, readOutcome } from "../record/format.js";
import type { JobState } from "../status/status.js";
import { TrainingError } from "../training-error.js";
import { BackgroundFile, type BackgroundJob } from "./folders.js";
import { isCancelled } from "./requests.js";

export interface Standing {
  state: JobState;
  /** Why it did not succeed. */
  error?: Error;
}

const LOG_LINES = 10;

export const hasEnded = ({ state }: Standing): boolean => state !== "running" && state !== "waiting";

function driverLog(folder: string): string {
  const path = join(folder, BackgroundFile.log);
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

export const lastLogLines = (folder: string): string =>
  driverLog(folder).trim().split("\n").slice(-LOG_LINES).join("\n");

function lost({ folder, header: { slurmJob } }: BackgroundJob): Standing {
  const log = lastLogLines(folder);
  const hint =
    slurmJob && !existsSync(join(folder, BackgroundFile.log))
      ? `Slurm job ${slurmJob} left no log: it was cancelled in the queue, or its node does not see ${folder}.`
      : log && `Its last lines:\n${log}`;
  const message = `The job's driver ended without an outcome, as when it is killed or its machine restarts. ${hint}`;
  return { state: "lost", error: new TrainingError("host-lost", message.trim()) };
}

function endedBySlurm({ folder, header }: BackgroundJob): Standing | undefined {
  const reason = header.slurmJob && reasonIn(driverLog(folder));
  if (!reason) return undefined;
  const message = `Slurm ended job ${header.slurmJob} due to ${reason}.`;
  return {
    state: "failed",
    error: new TrainingError(reason === "time limit" ? "timeout" : "host-lost", message),
  };
}

/** Slurm may requeue a job whose driver has failed, so such a failure stands only once the job has left the queue. */
export async function standingOf(job: BackgroundJob): Promise<Standing> {
  const {
    folder,
    header: { slurmJob },
  } = job;
  if ((await readOutcome(folder))?.state === "succeeded") return { state: "succeeded" };
  const inQueue = slurmJob ? await batchState(slurmJob) : "gone";
  const hasDriver = (!slurmJob || inQueue === "running") && isLocked(folder);
  // Read last, since a driver writes its outcome before it lets go of the lock.
  const outcome = await readOutcome(folder);
  if (outcome?.state === "succeeded") return { state: "succeeded" };
  if (hasDriver && !outcome) return { state: "running" };
  if (inQueue !== "gone") return { state: "waiting" };

  const recorded = outcome && { state: outcome.state, error: errorOf(outcome) };
  if (!isCancelled(folder))
    return (outcome?.failure?.failures.length ? recorded : endedBySlurm(job)) ?? recorded ?? lost(job);
  return recorded ?? { state: "cancelled", error: new TrainingError("aborted", "The job was cancelled.") };
}
