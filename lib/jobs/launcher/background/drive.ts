/** The process that drives a background job: `node SCRIPT FOLDER [batch]`. */
import { rmSync } from "node:fs";
import { basename, join } from "node:path";
import { unpackFile } from "../../../payload/index.js";
import { Variable } from "../../../protocol/rank.js";
import { ENDING_SIGNALS, WARNING_SIGNALS } from "../../../support/system/signals.js";
import { Job } from "../job.js";
import type { JobPlan } from "../plan.js";
import { hasRecord, readOutcome } from "../record/format.js";
import { BackgroundFile } from "./folders.js";
import { isCancelled, serveRequests } from "./requests.js";

type Planner<Order> = (
  order: Order,
  isBatch: boolean,
) => Promise<{ plan: JobPlan; onJob?: (job: Job) => void }>;

/** As many as a job without a `storagePath` keeps in the foreground. */
const CHECKPOINTS_TO_KEEP = 3;

function inBackground(plan: JobPlan, folder: string, isBatch: boolean): JobPlan {
  const host = { ...plan.host, env: { ...plan.host.env, [Variable.storesResult]: "1" } };
  // A temporary folder would not outlast a requeue.
  if (isBatch && !host.storagePath) {
    host.storagePath = join(folder, BackgroundFile.checkpoints);
    host.checkpointConfig = { numToKeep: CHECKPOINTS_TO_KEEP, ...host.checkpointConfig };
  }
  const slurmJob = isBatch ? process.env.SLURM_JOB_ID : undefined;
  return {
    ...plan,
    id: basename(folder),
    host,
    // The submitter takes this folder's record as the sign that the job is accepted, so it is opened last.
    records: [...(plan.records ?? []), { folder, withLogs: true, slurmJob }],
    resultPath: join(folder, BackgroundFile.result),
  };
}

async function runJob<Order>(makePlan: Planner<Order>, folder: string, isBatch: boolean): Promise<void> {
  // Slurm may requeue a job just as it finishes.
  if (isCancelled(folder) || (await readOutcome(folder))?.state === "succeeded") return;
  const { order } = await unpackFile(join(folder, BackgroundFile.order));
  const { plan, onJob } = await makePlan(order as Order, isBatch);
  if (!isBatch) rmSync(join(folder, BackgroundFile.order));

  const job = new Job(inBackground(plan, folder, isBatch));
  onJob?.(job);
  job.on("notice", ({ message }) => {
    if (hasRecord(folder)) return;
    // Nobody could find or cancel a job that has no record.
    console.error("%s", message);
    job.cancel();
  });
  for (const signal of ENDING_SIGNALS) process.on(signal, () => job.cancel(signal));
  for (const signal of WARNING_SIGNALS) process.on(signal, () => job.sendSignal(signal));
  using _ = serveRequests(folder, job);
  const succeeded = await job.result.then(
    () => true,
    () => false,
  );
  if (!succeeded) process.exitCode = 1;
  if (succeeded || isCancelled(folder))
    for (const name of [BackgroundFile.order, BackgroundFile.checkpoints])
      rmSync(join(folder, name), { recursive: true, force: true });
}

export async function drive<Order>(makePlan: Planner<Order>): Promise<void> {
  const [folder, mode] = process.argv.slice(2);
  await runJob(makePlan, folder!, mode === "batch").catch(({ message }: Error) => {
    console.error("%s", message);
    process.exitCode = 1;
  });
}
