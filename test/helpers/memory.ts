import { TorchDistributor } from "torch-distributor";

/** Each loop gets a process of its own, so that resident memory is its alone. */
export const inOwnProcess = <Result>(loop: () => Result) =>
  new TorchDistributor({ stdio: "silent", env: { OMP_NUM_THREADS: "1" } }).run(loop);

/** By how many MiB the peak of resident memory rises after the first quarter of the steps. */
export function lateGrowth(steps: number, step: () => void): number {
  let early = 0;
  for (let index = 0; index < steps; index++) {
    step();
    if (index === steps / 4) early = process.resourceUsage().maxRSS;
  }
  return (process.resourceUsage().maxRSS - early) / 1024;
}
