import type { Cluster, ClusterRequest } from "../cluster.js";
import { agentCommand } from "../submitted/engine.js";
import { engineCluster } from "../submitted/index.js";
import { ranksPerNode } from "../linked.js";
import type { SlurmOptions } from "./options.js";

/** A step takes all that its allocation has on each node. A new allocation gets a core, and perhaps a GPU, for each rank. */
function resourceFlags(
  { partition }: SlurmOptions,
  { useGpu }: ClusterRequest,
  ranksPerTask: number,
  ranks: number,
): string[] {
  if (process.env.SLURM_JOB_ID) return ["--whole", "--overlap"];
  return [
    "--job-name=torch-distributor",
    `--cpus-per-task=${ranksPerTask}`,
    ...(useGpu ? [`--gpus-per-node=${ranks}`] : []),
    ...(partition ? [`--partition=${partition}`] : []),
  ];
}

function noticeIn(line: string): string | undefined {
  const [, job] = /job (\d+) queued and waiting/.exec(line) ?? [];
  if (job) return `Slurm job ${job} is waiting in the queue.`;
  // Errors come with the failure, and the remark on binding only answers our own --cpu-bind.
  const [, remark] = /^srun: (?!error|.*cpu binding)(.*)/.exec(line) ?? [];
  return remark && `Slurm: ${remark}`;
}

export default function slurmCluster(options: SlurmOptions, request: ClusterRequest): Cluster {
  const agentPerRank = request.framework.needsMpi;
  const nodes = ranksPerNode(request);
  const tasks = agentPerRank ? Array<number>(request.numProcesses).fill(1) : nodes;
  const flags = [
    `--nodes=${nodes.length}`,
    `--ntasks=${tasks.length}`,
    `--ntasks-per-node=${agentPerRank ? nodes[0] : 1}`,
    ...resourceFlags(options, request, tasks[0]!, nodes[0]!),
    // The invitation is in the environment, and stopping the ranks gracefully is the agents' job.
    "--export=ALL",
    "--kill-on-bad-exit=0",
    "--cpu-bind=none",
    "--chdir=/",
  ];
  return engineCluster(
    {
      command: [
        options.program ?? "srun",
        ...flags,
        ...(options.args ?? []),
        ...agentCommand(options, request),
      ],
      agentPerRank,
      variables: ["SLURM_PROCID", "SLURMD_NODENAME"],
      assignmentOf({ SLURM_PROCID, SLURMD_NODENAME: name }) {
        const index = Number(SLURM_PROCID);
        return { index, numAgents: tasks.length, numProcesses: tasks[index]!, name };
      },
      noticeIn,
      saysAgentDied: (line) => /^srun: error: .*: tasks? [\d,-]+: /.test(line),
    },
    options,
  );
}
