/** Starts a job's driver where it outlives this process: in the background, or in a batch job of Slurm's. */
import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pack } from "../../../payload/index.js";
import { conditionFlags } from "../../../payload/loader.js";
import { requireUnpacked } from "../../../support/system/asar.js";
import { removeFolderOrWarn } from "../../../support/system/folders.js";
import { packageRoot } from "../../../support/system/package.js";
import { ownNodeEnvironment } from "../../../support/system/runtime.js";
import { spawnAgent } from "../../agent/spawn.js";
import type { ClusterOptions } from "../../clusters/kinds.js";
import { isInAllocation } from "../../clusters/slurm/allocation.js";
import { type Batch, submitBatch } from "../../clusters/slurm/batch.js";
import { ownHeapFlags } from "../node-flags.js";
import type { JobPlan } from "../plan.js";
import { hasRecord, writeHeader } from "../record/format.js";
import { headerOf } from "../record/recorder.js";
import { BackgroundFile, makeJobFolder, pruneJobs } from "./folders.js";
import { lastLogLines } from "./state.js";

export interface Submission {
  id: string;
  /** The driver's script in dist/, which passes `drive` a function that makes a plan of the `order`. */
  script: string;
  order: object;
  nodePath?: string;
  batch?: Batch & { plan: JobPlan };
}

/** What the driver said when it refused the job. */
export class JobRefused extends Error {}

/** Inside an allocation the job is a step of that, as it is in the foreground. */
export function needsBatch(cluster: ClusterOptions | undefined): cluster is Batch["options"] {
  return cluster?.kind === "slurm" && !isInAllocation();
}

/** An app whose runAsNode fuse is off would open a copy of itself as the driver. Starting an agent finds that out. */
async function requireRunAsNode(): Promise<void> {
  const { agent, release } = spawnAgent();
  try {
    await agent.send({ type: "status", id: 0, withStacks: false });
    await agent.receive();
  } catch (cause) {
    throw new Error(`The job could not be submitted: ${(cause as Error).message}.`);
  } finally {
    await release();
  }
}

/** Resolves once the driver has begun its record. */
async function startLocally([program, ...args]: string[], folder: string): Promise<void> {
  const log = openSync(join(folder, BackgroundFile.log), "a");
  const env = ownNodeEnvironment();
  // In a session of its own, it gets no hang-up or Ctrl-C from our terminal.
  const driver = spawn(program!, args, { detached: true, stdio: ["ignore", log, log], env });
  closeSync(log);
  let ending: string | undefined;
  driver.on("error", ({ message }) => (ending = message));
  driver.on("exit", (code, signal) => (ending = `it ended with ${signal ?? `code ${code}`}`));
  driver.unref();
  while (!hasRecord(folder)) {
    if (ending !== undefined)
      throw new JobRefused(lastLogLines(folder) || `The job's driver did not start: ${ending}.`);
    await sleep(20);
  }
}

export async function submitJob({ id, script, order, nodePath, batch }: Submission): Promise<void> {
  const { chunks } = pack({ order });
  if (process.versions.electron && !nodePath) await requireRunAsNode();
  await pruneJobs();
  const folder = makeJobFolder(id);
  try {
    await writeFile(join(folder, BackgroundFile.order), chunks);
    const node = ((batch || process.versions.electron) && nodePath) || process.execPath;
    const main = requireUnpacked(join(packageRoot, "dist", script));
    const command = [node, ...ownHeapFlags(), ...conditionFlags(), main, folder];
    if (!batch) return await startLocally(command, folder);
    const slurmJob = await submitBatch(batch, [...command, "batch"], join(folder, BackgroundFile.log));
    writeHeader(folder, { ...headerOf(batch.plan), slurmJob });
  } catch (error) {
    await removeFolderOrWarn(folder);
    throw error;
  }
}
