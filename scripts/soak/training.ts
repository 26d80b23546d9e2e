/** The job that the soak runs, as a driver process of its own. It prints its outcome as JSON. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getCheckpoint, getContext, report, TorchDistributor, TrainingError } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import { loadSafetensors, saveSafetensors, tensor } from "torch-distributor/torch";
import { type Outcome, type Scenario, STEPS_PER_CHECKPOINT } from "./scenario.js";

const scenario = JSON.parse(process.argv[2]!) as Scenario;
/** For "full-disk", the soak has mounted a small file system here, which only this driver sees. */
const disk = scenario.fault === "full-disk" ? join(scenario.folder, "disk") : scenario.folder;

function fillDisk(): void {
  try {
    writeFileSync(join(disk, "filler"), Buffer.alloc(2 ** 21));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
  }
}

function strike(): void {
  writeFileSync(join(scenario.folder, "struck"), "");
  if (scenario.fault === "full-disk") return fillDisk();
  if (scenario.fault === "throw") throw new Error("injected");
  if (scenario.fault === "exit") process.exit(7);
  if (scenario.fault === "kill-agent") process.kill(process.ppid, "SIGKILL");
  else process.kill(process.pid, "SIGKILL");
}

async function saveCheckpoint(step: number, total: number): Promise<void> {
  const { rank } = getContext();
  const work = join(scenario.folder, `work-${rank}`);
  mkdirSync(work, { recursive: true });
  writeFileSync(join(work, `shard-${rank}`), String(step));
  writeFileSync(join(work, "step"), String(step));
  const saved = saveSafetensors(join(work, "total"), { total: tensor([total], { dtype: "float64" }) });
  if (scenario.awaitsSaves) await saved;
  const reported = report({ step }, { checkpoint: work, sharded: scenario.sharded });
  if (scenario.awaitsSaves) await reported;
}

async function train(): Promise<number> {
  const { rank, restartCount } = getContext();
  const { fault, faultyRank, faultAtMs, steps, backend } = scenario;
  const strikes = ["throw", "exit", "kill-rank", "kill-agent", "full-disk"].includes(fault);
  if (strikes && rank === faultyRank && restartCount === 0) setTimeout(strike, faultAtMs);
  if (scenario.trapsSigterm) process.on("SIGTERM", () => {});
  spawn("sleep", ["1000"], { detached: rank === 0, stdio: "inherit" });

  const latest = getCheckpoint();
  let total = latest ? Number((await loadSafetensors(join(latest, "total"))).total!.item()) : 0;
  const firstStep = latest ? Number(readFileSync(join(latest, "step"), "utf8")) + 1 : 1;
  const group = await initProcessGroup({ backend });
  for (let step = firstStep; step <= steps; step++) {
    const sum = Float64Array.of(step * (rank + 1));
    await group.allReduce(sum);
    total += sum[0]!;
    console.log(`step ${step}`);
    if ((rank === 0 || scenario.sharded) && step % STEPS_PER_CHECKPOINT === 0)
      await saveCheckpoint(step, total);
    await sleep(5);
  }
  await group.barrier();
  return total;
}

const { numProcesses, maxRestarts, fault, faultAtMs } = scenario;
const distributor = new TorchDistributor({
  numProcesses,
  maxRestarts,
  shutdownTimeoutMs: 300,
  stdio: "silent",
  ...(scenario.keepsFiles && { storagePath: join(disk, "storage"), logDir: join(disk, "logs") }),
  timeoutMs: fault === "timeout" ? faultAtMs : undefined,
  signal: fault === "abort" ? AbortSignal.timeout(faultAtMs) : undefined,
});

function runJob(): Promise<Outcome> {
  return distributor.runAll(train).then(
    (totals) => ({ totals }),
    (error: unknown) => {
      if (!(error instanceof TrainingError)) throw error;
      return { reason: error.reason, rank: error.rank, message: error.message };
    },
  );
}

async function runSecondJob(): Promise<Outcome> {
  await once(distributor, "start");
  await sleep(faultAtMs);
  return runJob();
}

const jobs = Promise.all([runJob(), fault === "second-job" ? runSecondJob() : undefined]);
console.error("started");
const [first, second] = await jobs;
if (fault === "full-disk")
  cpSync(join(disk, "storage"), join(scenario.folder, "storage"), { recursive: true });
console.log(JSON.stringify({ ...first, second }));
