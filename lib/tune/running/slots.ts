/** Trials that run side by side on this host share out its GPUs and cores. On a cluster that is the engine's job. */
import { countCpus, findGpus } from "../../support/system/hardware.js";
import type { DistributorOptions } from "../../jobs/launcher/options.js";

/** The options of a job, for each trial that may run at one time. */
export async function planSlots(
  options: DistributorOptions,
  numTrials: number,
  maxConcurrentTrials: number | undefined,
): Promise<DistributorOptions[]> {
  const slotsFor = (fit: number) => Math.min(numTrials, maxConcurrentTrials ?? Math.max(1, fit));
  const isLocal = options.localMode ?? options.cluster === undefined;
  // Left to a job's own default, each trial would take the whole of a Slurm allocation.
  const { numProcesses = 1, useGpu } = options;
  if (!isLocal) return Array.from({ length: slotsFor(1) }, () => ({ ...options, numProcesses }));

  const env = { ...process.env, ...options.env };
  const gpus = useGpu === false ? [] : await findGpus(env);
  const gpuGroups = Math.floor(gpus.length / numProcesses);
  const count = slotsFor(gpuGroups || Math.floor(countCpus() / numProcesses));
  if (count === 1) return [options];

  const threads =
    env.OMP_NUM_THREADS ?? String(Math.max(1, Math.floor(countCpus() / (count * numProcesses))));
  return Array.from({ length: count }, (_, slot) => {
    const first = (slot % gpuGroups) * numProcesses;
    const devices = gpuGroups > 0 && {
      CUDA_VISIBLE_DEVICES: gpus.slice(first, first + numProcesses).join(","),
    };
    return { ...options, env: { ...options.env, OMP_NUM_THREADS: threads, ...devices } };
  });
}
