import type { ClusterOptions } from "../../jobs/clusters/kinds.js";
import { insideBatch } from "../../jobs/clusters/slurm/batch.js";
import { needsBatch, JobRefused, type Submission, submitJob } from "../../jobs/launcher/background/submit.js";
import { newJobId } from "../../jobs/launcher/plan.js";
import { printResult } from "../print.js";
import { refuse } from "../values.js";
import type { RunFlags } from "./flags.js";
import { planRun } from "./plan.js";

/** The command line, which the driver reads again, and the cluster, whose config file may change meanwhile. */
export interface RunOrder {
  words: string[];
  cluster?: ClusterOptions;
}

/** `run --detach`. A local driver checks the flags itself, since planning several nodes may take their port. */
export async function detach(
  file: string,
  args: string[],
  flags: RunFlags,
  cluster?: ClusterOptions,
): Promise<void> {
  const id = newJobId();
  const order: RunOrder = { words: process.argv.slice(process.argv.indexOf("run", 2) + 1), cluster };
  let batch: Submission["batch"];
  if (needsBatch(cluster)) {
    const { plan } = await planRun(file, args, flags, cluster);
    const processesPerNode = Number(flags.nprocPerNode ?? 1);
    const numProcesses = (flags.nnodes?.max ?? 1) * processesPerNode;
    const size = { numProcesses, processesPerNode, useGpu: flags.useGpu, framework: plan.framework };
    batch = { options: cluster, size, plan: { ...plan, id } };
    order.cluster = insideBatch(cluster);
  }
  await submitJob({ id, script: "cli/run/detached-driver.js", order, batch }).catch((error: Error) => {
    if (error instanceof JobRefused) refuse(error.message);
    throw error;
  });
  printResult(id);
}
