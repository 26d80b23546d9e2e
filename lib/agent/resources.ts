import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { libtorchInUse } from "../native/layout.js";
import { preloadFor } from "../native/libtorch.js";
import { packageRoot } from "../package/location.js";
import type { HostInfo } from "../protocol/messages.js";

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

export async function describeHost(
  workspace: string,
  env: NodeJS.ProcessEnv,
  withGpus: boolean,
): Promise<HostInfo> {
  const gpus = withGpus ? await findGpus(env) : [];
  const libtorch = libtorchInUse();
  return {
    workspace,
    nodePath: process.execPath,
    workerFolder: join(packageRoot, "dist/worker"),
    nodePreload: libtorch && preloadFor(libtorch, env),
    cpus: countCpus(),
    gpus,
    addonHasCuda: gpus.length > 0 && libtorch?.variant === "cuda",
  };
}
