/** What the Slurm allocation that the driver runs in has on each node. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import { tasksOnNode } from "../../../rank/launchers.js";
import { spread, sumOf } from "../slots.js";

export interface SlurmAllocation {
  /** For each node, in order. */
  tasks: number[];
  gpus: number[];
  /** The other generic resources of each node, such as `scratch:100G`. */
  otherResources: string[];
}

const SCONTROL_TIMEOUT_MS = 60_000;

export const isInAllocation = (): boolean => Boolean(process.env.SLURM_JOB_ID);

/** Whether srun has started this process along with others, and another of them is the first. */
export const isLaterTask = (): boolean =>
  Number(process.env.SLURM_STEP_NUM_TASKS) > 1 && Number(process.env.SLURM_PROCID) > 0;

/** Slurm writes five hosts as `a[1-3,7],b2`. */
export function countHosts(list: string): number {
  const sizeOf = (range: string) => {
    const [first, last = first] = range.split("-");
    return Number(last) - Number(first) + 1;
  };
  const countNames = (pattern: string) =>
    Array.from(pattern.matchAll(/\[(.*?)\]/g)).reduce(
      (count, [, ranges]) => count * sumOf(ranges!.split(",").map(sizeOf)),
      1,
    );
  return sumOf((list.match(/(?:\[.*?\]|[^,[])+/g) ?? []).map(countNames));
}

/** In `gpu:a100:2(IDX:0,3),nic:1(IDX:0)`. */
function countGpus(resources: string): number {
  const counts = resources.matchAll(/(?:^|,)gpu(?::[^:(,]+)?:(\d+)\(/g);
  return sumOf(Array.from(counts, ([, count]) => Number(count)));
}

/**
 * SLURM_TASKS_PER_NODE may count cores where no tasks were asked for, and inside a step it describes that step. So it
 * is believed only if it adds up.
 */
function divideTasks(numTasks: number, numNodes: number): number[] {
  const counts = process.env.SLURM_TASKS_PER_NODE ?? "";
  const tasks = Array.from({ length: numNodes }, (_, node) => tasksOnNode(counts, node) ?? NaN);
  return sumOf(tasks) === numTasks
    ? tasks
    : spread(Math.max(numTasks, numNodes), Array<number>(numNodes).fill(1));
}

/** Reads what `scontrol --details show job` prints. Of a heterogeneous job, srun uses the first part, and so do we. */
export function parseJob(text: string): SlurmAllocation | undefined {
  const [job = ""] = text.split(/\n(?=JobId=)/);
  const gpus = Array.from(job.matchAll(/^ +Nodes=(\S+) CPU_IDs=.* GRES=(\S*)/gm)).flatMap(
    ([, hosts, resources]) => Array<number>(countHosts(hosts!)).fill(countGpus(resources!)),
  );
  if (gpus.length === 0) return undefined;
  const numTasks = Number(/^ +NumNodes=.* NumTasks=(\d+)/m.exec(job)?.[1] ?? 0);
  const perNode = /^ +TresPerNode=(\S+)/m.exec(job)?.[1]?.split(",") ?? [];
  const otherResources = perNode
    .map((resource) => resource.replace(/^gres[:/]/, "").replace("=", ":"))
    .filter((resource) => !/^gpu(:|$)/.test(resource));
  return { tasks: divideTasks(numTasks, gpus.length), gpus, otherResources };
}

/** Asks Slurm, since no variable gives the GPUs of each node. Resolves to nothing if Slurm does not say. */
export async function readAllocation(srun?: string): Promise<SlurmAllocation | undefined> {
  const beside = srun?.includes("/") && resolve(dirname(srun), "scontrol");
  const scontrol = beside && existsSync(beside) ? beside : "scontrol";
  const args = ["--details", "show", "job", process.env.SLURM_JOB_ID!];
  return promisify(execFile)(scontrol, args, { timeout: SCONTROL_TIMEOUT_MS, maxBuffer: Infinity }).then(
    ({ stdout }) => parseJob(stdout),
    () => undefined,
  );
}
