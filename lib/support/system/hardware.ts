import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";

/** The cores that we may use. A container's quota counts, which Node 20 ignores. */
export function countCpus(): number {
  try {
    const [quota, period] = readFileSync("/sys/fs/cgroup/cpu.max", "utf8").split(" ").map(Number);
    return Math.min(availableParallelism(), Math.ceil(quota! / period!) || Infinity);
  } catch {
    return availableParallelism();
  }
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
