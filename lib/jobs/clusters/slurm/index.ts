import type { Cluster, ClusterRequest, LostHost, Verdict } from "../cluster.js";
import { agentCommand } from "../submitted/engine.js";
import { engineCluster } from "../submitted/index.js";
import { ranksPerNode } from "../linked.js";
import { sumOf } from "../slots.js";
import { isInAllocation } from "./allocation.js";
import { endingIn } from "./ending.js";
import type { SlurmOptions } from "./options.js";
import { resourceFlags, taskFlags } from "./resources.js";
import { planStep, type Step } from "./step.js";

/** The invitation is in the environment, and stopping the ranks gracefully is the agents' job. */
const SRUN_FLAGS = ["--export=ALL", "--kill-on-bad-exit=0", "--cpu-bind=none", "--chdir=/"];

function stepFlags({ nodes, gres }: Step, args: readonly string[], agentPerRank?: boolean): string[] {
  const asksForGpus = args.some((arg) => /^(--gres(=|$)|--gpus|-G)/.test(arg));
  return [
    ...taskFlags(nodes, agentPerRank),
    "--whole",
    "--overlap",
    ...(gres && !asksForGpus ? [`--gres=${gres}`] : []),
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
  "time limit": "time-limit",
  preemption: "preempted",
  "job requeue": "preempted",
  "node failure": "node-failure",
};

function verdictIn(line: string): Verdict | undefined {
  const { job, reason } = endingIn(line) ?? {};
  if (!job) return undefined;
  if (!reason) return { kind: "cancelled", message: `Slurm job ${job} was cancelled.`, isFinal: true };
  const kind = VERDICTS[reason] ?? "node-failure";
  return {
    kind,
    message: `Slurm ended job ${job} due to ${reason}.`,
    // An allocation that we are in has ended too, though it may outlast one of its nodes.
    isFinal: isInAllocation() && kind !== "node-failure",
  };
}

export default async function slurmCluster(options: SlurmOptions, request: ClusterRequest): Promise<Cluster> {
  const { program = "srun", args = [] } = options;
  const agentPerRank = request.framework.needsMpi;
  const step = isInAllocation() ? await planStep(request, program) : undefined;
  const nodes = step?.nodes ?? ranksPerNode(request);
  const tasks = agentPerRank ? Array<number>(sumOf(nodes)).fill(1) : nodes;
  const resources = step
    ? stepFlags(step, args, agentPerRank)
    : resourceFlags({ ...options, args: [] }, request);
  const flags = [...resources, ...SRUN_FLAGS, ...args];
  const agent = [...(step?.restoreEnv ?? []), ...agentCommand(options, request)];
  return engineCluster(
    {
      command: [program, ...flags, ...agent],
      commandWithout: (hosts) => [program, ...flags, excludeFlag(hosts, args), ...agent],
      env: step?.env,
      notices: step?.notices,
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
