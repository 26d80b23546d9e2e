import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";

/** A cgroup's quota and period, in microseconds: in one file under version 2, and in two under version 1. */
const QUOTA_FILES = [["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]];

function coresOfQuota(files: string[]): number {
  try {
    const text = files.map((file) => readFileSync(`/sys/fs/cgroup/${file}`, "utf8")).join(" ");
    const [quota, period] = text.split(" ").map(Number);
    return Math.ceil(quota! / period!);
  } catch {
    return Infinity;
  }
}

/** The cores that we may use. A container's quota counts, which Node 20 ignores, and so does what Slurm has granted. */
export function countCpus(): number {
  const limits = [...QUOTA_FILES.map(coresOfQuota), Number(process.env.SLURM_CPUS_ON_NODE)];
  return Math.min(availableParallelism(), ...limits.filter((cores) => cores >= 1));
}

/** The GPUs that CUDA would show to a process with this environment, in its order. */
export async function findGpus(env: NodeJS.ProcessEnv): Promise<string[]> {
  const visible = env.CUDA_VISIBLE_DEVICES;
  if (visible === "") return [];
  const listing = await promisify(execFile)("nvidia-smi", ["-L"], { env, timeout: 60_000 }).then(
    ({ stdout }) => stdout,
    () => "",
  );
  const indexes = Array.from(listing.matchAll(/^GPU (\d+):/gm), (match) => match[1]!);
  if (visible === undefined) return indexes;

  const exists = (id: string) => indexes.includes(id) || (/^(GPU|MIG)-/.test(id) && listing.includes(id));
  const ids = visible.split(",").map((id) => id.trim());
  // CUDA stops reading at the first entry that names no device.
  const end = ids.findIndex((id) => !exists(id));
  return end === -1 ? ids : ids.slice(0, end);
}
