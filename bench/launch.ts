/** From the command to the exit of 2 ranks that all-reduce once, beside torchrun; from a crash to its report; and a warm run. */
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { TorchDistributor, TrainingError } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { peerPython } from "./support/python.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const ROUNDS = 5;
const WARM_RUNS = 20;

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

async function timeCommand([program, ...args]: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const start = performance.now();
  await promisify(execFile)(program!, args, { env });
  return performance.now() - start;
}

/** The commands take turns, so that a change in the machine's load touches all alike. The first round only warms up. */
async function medianTimes(commands: string[][], python: string): Promise<number[]> {
  using scratch = scratchFolder();
  const env = { ...process.env, PYTHON_EXEC: python, TMPDIR: scratch.path };
  const times = commands.map((): number[] => []);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, command] of commands.entries()) times[index]!.push(await timeCommand(command, env));
  }
  return times.map((all) => median(all.slice(1)));
}

async function crashToRejection(): Promise<number> {
  const job = new TorchDistributor({ numProcesses: 2, stdio: "silent" }).run(async () => {
    const group = await initProcessGroup();
    await group.barrier();
    if (group.rank === 1) throw Object.assign(new Error("crash"), { thrownAt: Date.now() });
    for (;;);
  });
  const error: unknown = await job.catch((error: unknown) => error);
  const thrownAt =
    error instanceof TrainingError && (error.cause as { thrownAt?: number } | undefined)?.thrownAt;
  if (!thrownAt) throw error;
  return Date.now() - thrownAt;
}

async function allReduceOnce(value: number): Promise<number> {
  const group = await initProcessGroup();
  const sum = torch.full([1], value);
  await group.allReduce(sum);
  return sum.item() as number;
}

async function timeRun(distributor: TorchDistributor, value: number): Promise<number> {
  const start = performance.now();
  const sum = await distributor.run(allReduceOnce, value);
  if (sum !== 2 * value) throw new Error(`The sum is ${sum}.`);
  return performance.now() - start;
}

/** Cold runs take turns with batches of warm ones. The first round only warms up. */
export async function compareWarmRuns(): Promise<void> {
  const cold = new TorchDistributor({ numProcesses: 2 });
  await using warm = new TorchDistributor({ numProcesses: 2, reuseRanks: true });
  const [coldTimes, warmTimes]: [number[], number[]] = [[], []];
  for (let round = 0; round <= ROUNDS; round++) {
    coldTimes.push(await timeRun(cold, round));
    for (let run = 0; run < WARM_RUNS; run++) warmTimes.push(await timeRun(warm, run));
  }
  const [coldMs, warmMs] = [median(coldTimes.slice(1)), median(warmTimes.slice(WARM_RUNS))];
  console.log("run() of a function that all-reduces once on 2 ranks");
  console.log(`  ${"cold".padEnd(34)}${coldMs.toFixed(0).padStart(6)} ms`);
  const ratio = `${(coldMs / warmMs).toFixed(1)}× faster`;
  console.log(`  ${"warm, with reuseRanks".padEnd(34)}${warmMs.toFixed(1).padStart(6)} ms  ${ratio}`);
}

export default async function benchLaunch(): Promise<void> {
  const python = peerPython();
  const flags = ["--standalone", "--nproc-per-node=2"];
  const ours = [process.execPath, here("../dist/cli/main.js"), "run", ...flags];
  const commands = {
    "torchrun, Python job": [join(dirname(python), "torchrun"), ...flags, here("launch/all_reduce.py")],
    "ours, the same Python job": [...ours, here("launch/all_reduce.py")],
    "ours, JavaScript job": [...ours, here("launch/all-reduce.js")],
  };

  console.log(`Launch: 2 ranks that all-reduce once, from the command to its exit (medians of ${ROUNDS})`);
  const times = await medianTimes(Object.values(commands), python);
  for (const [index, name] of Object.keys(commands).entries()) {
    const ratio = index === 0 ? "" : `  ${(times[0]! / times[index]!).toFixed(2)}× faster`;
    console.log(`  ${name.padEnd(34)}${times[index]!.toFixed(0).padStart(6)} ms${ratio}`);
  }

  const delays = [];
  for (let round = 0; round < ROUNDS; round++) delays.push(await crashToRejection());
  console.log(`  ${"a rank's crash to run() rejecting".padEnd(34)}${String(median(delays)).padStart(6)} ms`);
  await compareWarmRuns();
}
