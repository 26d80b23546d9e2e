/** The job that the soak runs, as a driver process of its own. It prints its outcome as JSON. */
import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getCheckpoint, getContext, report, TorchDistributor, TrainingError } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import type { Outcome, Scenario } from "./scenario.js";

const scenario = JSON.parse(process.argv[2]!) as Scenario;

function strike(): void {
  writeFileSync(join(scenario.folder, "struck"), "");
  if (scenario.fault === "throw") throw new Error("injected");
  if (scenario.fault === "exit") process.exit(7);
  if (scenario.fault === "kill-agent") process.kill(process.ppid, "SIGKILL");
  else process.kill(process.pid, "SIGKILL");
}

async function train(): Promise<number> {
  const { rank, restartCount } = getContext();
  const { fault, faultyRank, faultAtMs, folder, steps, backend } = scenario;
  const strikes = ["throw", "exit", "kill-rank", "kill-agent"].includes(fault);
  if (strikes && rank === faultyRank && restartCount === 0) setTimeout(strike, faultAtMs);
  if (scenario.trapsSigterm) process.on("SIGTERM", () => {});
  spawn("sleep", ["1000"], { detached: rank === 0, stdio: "inherit" });

  const latest = getCheckpoint();
  const read = (name: string) => (latest ? Number(readFileSync(join(latest, name), "utf8")) : 0);
  let total = read("total");
  const firstStep = read("step") + 1;
  const group = await initProcessGroup({ backend });
  const work = join(folder, "work");
  for (let step = firstStep; step <= steps; step++) {
    const sum = Float64Array.of(step * (rank + 1));
    await group.allReduce(sum);
    total += sum[0]!;
    console.log(`step ${step}`);
    if (rank === 0 && step % 5 === 0) {
      mkdirSync(work, { recursive: true });
      writeFileSync(join(work, "step"), String(step));
      writeFileSync(join(work, "total"), String(total));
      await report({ step }, { checkpoint: work });
    }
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
  timeoutMs: fault === "timeout" ? faultAtMs : undefined,
  signal: fault === "abort" ? AbortSignal.timeout(faultAtMs) : undefined,
});
const totals = distributor.runAll(train);
console.error("started");
const outcome = await totals.then(
  (totals): Outcome => ({ totals }),
  (error: unknown): Outcome => {
    if (!(error instanceof TrainingError)) throw error;
    return { reason: error.reason, rank: error.rank, message: error.message };
  },
);
console.log(JSON.stringify(outcome));
