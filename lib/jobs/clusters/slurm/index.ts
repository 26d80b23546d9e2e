import type { Cluster, ClusterRequest, LostHost, Verdict } from "../cluster.js";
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

/** srun heeds only its last --exclude, so this one repeats the user's. */
function excludeFlag(hosts: readonly LostHost[], args: readonly string[]): string {
  const given = /(?:^|\0)(?:--exclude[=\0]|-x\0?)([^\0]+)/.exec(args.join("\0"))?.[1];
  return `--exclude=${[given ?? [], hosts.map(({ name }) => name)].flat().join(",")}`;
}

const VERDICTS: Record<string, Verdict["kind"]> = {
  "TIME LIMIT": "time-limit",
  PREEMPTION: "preempted",
  "JOB REQUEUE": "preempted",
  "NODE FAILURE": "node-failure",
};

/** slurmstepd prints "*** STEP 7.0 ON n0 CANCELLED AT … DUE TO TIME LIMIT ***". After scancel there is no such reason. */
function verdictIn(line: string): Verdict | undefined {
  const [, job, reason = ""] =
    /\*\*\* (?:STEP|JOB) (\d+)\S* ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]+[A-Z]))?/.exec(line) ?? [];
  if (!job) return undefined;
  if (!reason) return { kind: "cancelled", message: `Slurm job ${job} was cancelled.`, isFinal: true };
  const kind = VERDICTS[reason] ?? "node-failure";
  const isInAllocation = Boolean(process.env.SLURM_JOB_ID);
  return {
    kind,
    message: `Slurm ended job ${job} due to ${reason.toLowerCase()}.`,
    // An allocation that we are in has ended too, though it may outlast one of its nodes.
    isFinal: isInAllocation && kind !== "node-failure",
  };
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
  const { program = "srun", args = [] } = options;
  const agent = agentCommand(options, request);
  return engineCluster(
    {
      command: [program, ...flags, ...args, ...agent],
      commandWithout: (hosts) => [program, ...flags, ...args, excludeFlag(hosts, args), ...agent],
      verdictIn,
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
    request,
  );
}
