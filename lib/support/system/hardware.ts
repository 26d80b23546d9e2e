import { execFile, type ExecFileException } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import { warnOnce } from "../validation/warnings.js";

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

/** A host whose driver is broken looks like one without GPUs, and would train on its CPU without a word. */
async function listGpus(env: NodeJS.ProcessEnv, onFailure: (message: string) => void): Promise<string> {
  try {
    return (await promisify(execFile)("nvidia-smi", ["-L"], { env, timeout: 60_000 })).stdout;
  } catch (error) {
    const { code, signal, stdout = "", stderr = "" } = error as ExecFileException;
    const lines = `${stdout}\n${stderr}`.split("\n").map((line) => line.trim());
    const reason =
      lines.find((line) => line && !line.startsWith("GPU ")) ?? `It ended with ${signal ?? code}`;
    // A code that is a string says that there is no such program to run.
    if (typeof code !== "string" && !/^No devices (were )?found/.test(reason))
      onFailure(`No GPU can be used, as "nvidia-smi -L" failed: ${reason}`);
    return "";
  }
}

/** The GPUs that CUDA would show to a process with this environment, in its order. */
export async function findGpus(
  env: NodeJS.ProcessEnv,
  onFailure: (message: string) => void = warnOnce,
): Promise<string[]> {
  const visible = env.CUDA_VISIBLE_DEVICES;
  if (visible === "") return [];
  const listing = await listGpus(env, onFailure);
  const indexes = Array.from(listing.matchAll(/^GPU (\d+):/gm), (match) => match[1]!);
  if (visible === undefined) return indexes;

  const exists = (id: string) => indexes.includes(id) || (/^(GPU|MIG)-/.test(id) && listing.includes(id));
  const ids = visible.split(",").map((id) => id.trim());
  // CUDA stops reading at the first entry that names no device.
  const end = ids.findIndex((id) => !exists(id));
  return end === -1 ? ids : ids.slice(0, end);
}
