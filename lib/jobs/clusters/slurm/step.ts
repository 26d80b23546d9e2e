/** Runs a job as a step of the allocation that the driver is in, with all of its cores and GPUs. */
import type { ClusterRequest } from "../cluster.js";
import { ranksPerNode } from "../linked.js";
import { ranksOnSlots, spread } from "../slots.js";
import { isLaterTask, readAllocation, type SlurmAllocation } from "./allocation.js";

export interface Step {
  /** The number of ranks on each node. */
  nodes: number[];
  /** The value for srun's `--gres`. Without it, a step asks for GPUs as its job did: perhaps one for each task. */
  gres?: string;
  /** Changes to srun's environment. */
  env: NodeJS.ProcessEnv;
  /** Goes before the agent's command, and undoes those changes, since scripts read such variables too. */
  restoreEnv: string[];
  notices: string[];
}

/**
 * sbatch and salloc set these, and srun takes them for options. They describe a task as one rank, whereas our task is
 * an agent with all of a node's ranks.
 */
const PER_TASK_VARIABLES = [
  "SLURM_CPUS_PER_TASK",
  "SLURM_CPUS_PER_GPU",
  "SLURM_TRES_PER_TASK",
  "SLURM_TRES_BIND",
  "SLURM_GPUS",
  "SLURM_GPUS_PER_NODE",
  "SLURM_GPUS_PER_SOCKET",
  "SLURM_GPUS_PER_TASK",
  "SLURM_GPU_BIND",
  "SLURM_NTASKS_PER_GPU",
  "SLURM_DISTRIBUTION",
];

const ONE_DRIVER_FOR_EACH_TASK =
  "srun has started this driver several times, and each copy runs the whole job. " +
  "To train once, start the driver without srun: it starts the ranks itself.";
const NO_ANSWER =
  "scontrol did not describe this allocation, so the job may not get all of its nodes and GPUs. " +
  "Put scontrol on the PATH.";

/** A header with several tasks on a node means a task for each rank. One that was written for torchrun has a single task. */
function slotsOf({ tasks, gpus }: SlurmAllocation, useGpu?: boolean): number[] {
  const fewest = useGpu === false ? 0 : Math.min(...gpus);
  const isTaskForEachRank = Math.max(...tasks) > 1 && (fewest === 0 || new Set(gpus).size === 1);
  return isTaskForEachRank ? tasks : tasks.map(() => Math.max(fewest, 1));
}

export async function planStep(request: ClusterRequest, srun?: string): Promise<Step> {
  const notices = isLaterTask() ? [ONE_DRIVER_FOR_EACH_TASK] : [];
  const allocation = await readAllocation(srun);
  if (!allocation)
    return { nodes: ranksPerNode(request), env: {}, restoreEnv: [], notices: [...notices, NO_ANSWER] };

  const { stated, useGpu } = request;
  const { gpus, otherResources } = allocation;
  const fewest = Math.min(...gpus);
  if (new Set(gpus).size > 1) {
    notices.push(
      `The allocation's nodes have from ${fewest} to ${Math.max(...gpus)} GPUs, and Slurm gives a step the same ` +
        `number on each, so the job gets ${fewest}. Ask for GPUs with --gpus-per-node to use them all.`,
    );
  }
  const hidden = PER_TASK_VARIABLES.filter((name) => name in process.env);
  return {
    nodes: ranksOnSlots(stated, slotsOf(allocation, useGpu), spread, "the Slurm allocation"),
    gres: fewest > 0 ? [`gpu:${fewest}`, ...otherResources].join(",") : undefined,
    env: Object.fromEntries(hidden.map((name) => [name, undefined])),
    restoreEnv: hidden.length > 0 ? ["env", ...hidden.map((name) => `${name}=${process.env[name]}`)] : [],
    notices,
  };
}
