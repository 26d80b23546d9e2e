import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { unpackFile } from "../../../payload/index.js";
import { isLocked } from "../../../support/records/lock.js";
import { warn } from "../../../support/validation/warnings.js";
import { batchState, cancelBatch } from "../../clusters/slurm/batch.js";
import type { Emit } from "../events.js";
import type { JobControl } from "../job.js";
import { EventReader } from "../record/reader.js";
import { RecordFile } from "../record/format.js";
import type { JobStatus } from "../status/status.js";
import { BackgroundFile, type BackgroundJob } from "./folders.js";
import { askStatus, sendRequest } from "./requests.js";
import { hasEnded, type Standing, standingOf } from "./state.js";

const POLL_MS = 100;
/** Slurm's controller serves a whole cluster, so it is asked less often. */
const STANDING_MS = { local: 1000, slurm: 10_000 };

/** Follows a background job from another process, through its folder. */
export class Attachment implements JobControl {
  readonly #job: BackgroundJob;
  readonly #emit: Emit;
  #result?: Promise<unknown>;

  constructor(job: BackgroundJob, emit: Emit) {
    this.#job = job;
    this.#emit = emit;
  }

  get result(): Promise<unknown> {
    return (this.#result ??= this.#follow());
  }

  cancel(signal: NodeJS.Signals): void {
    this.#result?.catch(() => {});
    cancelJob(this.#job, signal).catch(({ message }: Error) =>
      warn(`The job may still be queued: ${message}`),
    );
  }

  sendSignal(signal: NodeJS.Signals): void {
    if (isLocked(this.#job.folder)) sendRequest(this.#job.folder, { type: "signal", signal });
  }

  status(): Promise<JobStatus> {
    return statusOf(this.#job);
  }

  async #follow(): Promise<unknown> {
    const { folder, header } = this.#job;
    const { error } = await followEvents(this.#job, this.#emit);
    if (error) throw error;
    const file = join(folder, BackgroundFile.result);
    return existsSync(file)
      ? (await unpackFile(file, { projectRoot: header.projectRoot })).result
      : undefined;
  }
}

/** Emits the job's events from its start, and resolves to how it ended. `pace` lets a slow reader hold the events back. */
export async function followEvents(
  job: BackgroundJob,
  emit: Emit,
  pace?: () => Promise<unknown>,
): Promise<Standing> {
  const { folder, header } = job;
  const events = new EventReader(folder);
  const longestWaitMs = header.slurmJob ? STANDING_MS.slurm : STANDING_MS.local;
  let [nextLook, waitMs, hadOutcome] = [0, POLL_MS, false];
  for (; ; await sleep(POLL_MS)) {
    const hasOutcome = existsSync(join(folder, RecordFile.outcome));
    if (hasOutcome !== hadOutcome) [nextLook, waitMs, hadOutcome] = [0, POLL_MS, hasOutcome];
    let standing: Standing | undefined;
    if (Date.now() >= nextLook) {
      // A controller that is restarting is no reason to stop following.
      standing = await standingOf(job).catch((error: unknown) =>
        nextLook > 0 && header.slurmJob ? undefined : Promise.reject(error),
      );
      waitMs = Math.min(2 * waitMs, longestWaitMs);
      nextLook = Date.now() + waitMs;
    }
    await events.emitNew(emit, pace);
    if (standing && hasEnded(standing)) return standing;
  }
}

export async function statusOf(job: BackgroundJob): Promise<JobStatus> {
  const isRunning = (await standingOf(job)).state === "running";
  const answer = isRunning ? await askStatus(job.folder, () => isLocked(job.folder)) : undefined;
  if (answer) return answer;
  const { state } = await standingOf(job);
  if (isRunning && state === "running")
    throw new Error(
      `The job's driver does not answer. It may be suspended, or unable to write to ${job.folder}.`,
    );
  return { state, ranks: [] };
}

/** The request is made at once. Only taking a batch job out of the queue is left to await. */
export async function cancelJob(
  { folder, header: { slurmJob } }: BackgroundJob,
  signal: NodeJS.Signals,
): Promise<void> {
  sendRequest(folder, { type: "cancel", signal });
  if (slurmJob && (await batchState(slurmJob)) === "waiting") await cancelBatch(slurmJob);
}
