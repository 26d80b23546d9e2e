import type { ClusterRequest } from "../cluster.js";
import { ranksPerNode } from "../linked.js";
import { sumOf } from "../slots.js";
import type { SlurmOptions } from "./options.js";

type JobSize = Pick<ClusterRequest, "numProcesses" | "processesPerNode" | "useGpu"> &
  Partial<Pick<ClusterRequest, "framework">>;

const toFlags = (values: Record<string, string | number | undefined>) =>
  Object.entries(values).flatMap(([name, value]) =>
    value === undefined || value === "" ? [] : `--${name}=${value}`,
  );

/** A task is one of our agents. Each node has one, unless each rank has to be an MPI process. */
export function taskFlags(nodes: readonly number[], agentPerRank?: boolean): string[] {
  return toFlags({
    nodes: nodes.length,
    ntasks: agentPerRank ? sumOf(nodes) : nodes.length,
    "ntasks-per-node": agentPerRank ? Math.max(...nodes) : 1,
  });
}

function sizeFlags({ cpusPerProcess = 1, gpuType }: SlurmOptions, job: JobSize): string[] {
  const nodes = ranksPerNode(job);
  const ranks = nodes[0]!;
  const agentPerRank = job.framework?.needsMpi;
  return [
    ...taskFlags(nodes, agentPerRank),
    ...toFlags({
      "cpus-per-task": cpusPerProcess * (agentPerRank ? 1 : ranks),
      "gpus-per-node": gpuType ? `${gpuType}:${ranks}` : job.useGpu ? ranks : undefined,
    }),
  ];
}

/**
 * The flags with which srun or sbatch asks for a new allocation. With `job`, they include its nodes, cores and GPUs.
 * The user's `args` come last, so that they override ours.
 */
export function resourceFlags(options: SlurmOptions, job?: JobSize): string[] {
  const { partition, time, account, qos, memory, jobName = "torch-distributor", args = [] } = options;
  return [
    ...(job ? sizeFlags(options, job) : []),
    ...toFlags({ partition, time, account, qos, mem: memory, "job-name": jobName }),
    ...args,
  ];
}
