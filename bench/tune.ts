/** A sweep of trivial trials beside Ray Tune, and how loading grows with the number of reports. */
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Counters } from "#lib/tune/running/counters.js";
import { planSweep } from "#lib/tune/settings.js";
import { createState } from "#lib/tune/storage/state.js";
import { loguniform } from "torch-distributor/tune";
import { scratchFolder } from "./support/scratch.js";
import { hasRay, runWithRay } from "./tune/ray.js";

const TRIALS = "20";
const REUSED_TRIALS = "100";
const STORED_TRIALS = 100;

const here = (path: string) => new URL(`tune/${path}`, import.meta.url);
const node = (...args: string[]) => promisify(execFile)(process.execPath, args);

async function inScratchFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  using scratch = scratchFolder();
  return await work(scratch.path);
}

/** The time of `fit()` alone, and that from the command to its exit. */
function timeSweep(run: (folder: string) => Promise<unknown>): Promise<number[]> {
  return inScratchFolder(async (folder) => {
    const start = performance.now();
    await run(folder);
    const { fitMs } = JSON.parse(readFileSync(join(folder, "times.json"), "utf8")) as { fitMs: number };
    return [fitMs, performance.now() - start];
  });
}

/** `reuse` sets `reuseRanks` for us, and `reuse_actors` for Ray. */
export async function compareSweeps(trials: string, processes: "new" | "reuse"): Promise<void> {
  if (!hasRay) throw new Error("This benchmark needs Ray. Run it with `npm run bench`.");
  console.log(`Sweep: ${trials} trials of one report, 2 at a time. fit(), then the whole command`);
  const ours = await timeSweep((folder) => node(fileURLToPath(here("sweep.js")), folder, trials, processes));
  const ray = await timeSweep((folder) => runWithRay(here("ray_sweep.py"), folder, trials, processes));
  const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`.padStart(8);
  const print = (name: string, cells: string[]) =>
    console.log(`  ${name.padEnd(28)}${cells.map((cell) => cell.padEnd(18)).join("")}`.trimEnd());
  print(processes === "reuse" ? "ours, reuseRanks" : "ours", ours.map(seconds));
  print(
    processes === "reuse" ? "Ray Tune, reuse_actors=True" : "Ray Tune",
    ray.map((ms, index) => `${seconds(ms)} (${(ms / ours[index]!).toFixed(1)}×)`),
  );
}

async function storeSweep(folder: string, reports: number): Promise<void> {
  const state = planSweep("train", {
    paramSpace: { lr: loguniform(1e-4, 1), width: 64 },
    numSamples: STORED_TRIALS,
  });
  await createState(folder, state);
  for (const trial of state.trials) {
    const counters = new Counters(trial);
    const lines = Array.from({ length: reports / STORED_TRIALS }, () => {
      const metrics = { loss: Math.random(), eval: { loss: Math.random(), accuracy: Math.random() } };
      return `${JSON.stringify(counters.stamp(metrics, undefined))}\n`;
    });
    mkdirSync(join(folder, trial.folder));
    writeFileSync(join(folder, trial.folder, "result.json"), lines.join(""));
  }
}

async function measureLoading(): Promise<void> {
  console.log(`ResultGrid.load() and getBestResult(): ${STORED_TRIALS} trials, 3 metrics to a report`);
  for (const size of [100_000, 1_000_000]) {
    const { stdout } = await inScratchFolder(async (folder) => {
      await storeSweep(folder, size);
      return node("--expose-gc", fileURLToPath(here("load.js")), folder);
    });
    const { reports, ms, bytes, peakBytes } = JSON.parse(stdout) as Record<
      "reports" | "ms" | "bytes" | "peakBytes",
      number
    >;
    console.log(
      `  ${reports.toLocaleString("en").padStart(9)} reports: ${(ms / 1000).toFixed(2)} s, ` +
        `${(bytes / 1e6).toFixed(0)} MB kept, ${(peakBytes / 1e6).toFixed(0)} MB at the peak; ` +
        `${((1000 * ms) / reports).toFixed(1)} µs and ${(bytes / reports).toFixed(0)} bytes each`,
    );
  }
}

export default async function benchTune(): Promise<void> {
  await measureLoading();
  await compareSweeps(TRIALS, "new");
  await compareSweeps(REUSED_TRIALS, "reuse");
}
