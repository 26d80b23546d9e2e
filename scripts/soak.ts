// Usage: npm run soak -- [JOBS] [SEED]. Runs jobs with faults at random moments, three at a time, and fails
// on any hang, wrong outcome or leftover. The same seed gives the same faults, though not the same races.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { listProcesses, startedWithVariable } from "#lib/support/system/process-table.js";
import { canMakeHosts } from "../test/engines/helpers/namespaces.js";
import { canMakeSmallDisk, withSmallDisk } from "../test/helpers/small-disk.js";
import { checkCheckpoints } from "./soak/checkpoints.js";
import { driveNodes } from "./soak/nodes.js";
import { drawScenario, isRight, NODE_FAULTS, type Outcome, type Scenario } from "./soak/scenario.js";

const HANG_MS = 60_000;
const CLEAN_UP_MS = 10_000;
const DISK_KIB = 1024;
const DRIVER_SIGNALS: Record<string, NodeJS.Signals> = {
  "kill-driver": "SIGKILL",
  "interrupt-driver": "SIGINT",
};
const training = fileURLToPath(new URL("soak/training.ts", import.meta.url));

function driverCommand(scenario: Scenario): [string, string[]] {
  const args = ["--import=tsx", training, JSON.stringify(scenario)];
  if (scenario.fault !== "full-disk") return [process.execPath, args];
  mkdirSync(join(scenario.folder, "disk"));
  return withSmallDisk(join(scenario.folder, "disk"), DISK_KIB, [process.execPath, ...args]);
}

/** Runs one job in a driver of its own, and says what went wrong, if anything did. */
async function drive(scenario: Scenario, temporary: string): Promise<string | undefined> {
  const driver = spawn(...driverCommand(scenario), {
    env: { ...process.env, TMPDIR: temporary },
    timeout: HANG_MS,
    killSignal: "SIGQUIT",
  });
  const planned = DRIVER_SIGNALS[scenario.fault];
  let stderr = "";
  driver.stderr.on("data", (chunk: Buffer) => (stderr += chunk.toString()));
  if (planned) driver.stderr.once("data", () => setTimeout(() => driver.kill(planned), scenario.faultAtMs));

  const [stdout] = await Promise.all([text(driver.stdout), once(driver, "exit")]);
  if (driver.signalCode === "SIGQUIT") return "it hung";
  if (driver.signalCode === planned)
    return (await findLeftovers(temporary)) ?? checkCheckpoints(scenario, false);
  if (driver.exitCode !== 0) return `the driver crashed: ${stderr}`;
  const struck = existsSync(join(scenario.folder, "struck"));
  const outcome = JSON.parse(stdout) as Outcome;
  if (!isRight(scenario, struck, outcome)) return `the outcome was ${stdout}`;
  const keptAll = scenario.keepsFiles && outcome.totals !== undefined;
  return (await findLeftovers(temporary)) ?? checkCheckpoints(scenario, keptAll);
}

async function findLeftovers(temporary: string): Promise<string | undefined> {
  const deadline = Date.now() + CLEAN_UP_MS;
  for (;;) {
    const processes = listProcesses().filter(({ pid }) => startedWithVariable(pid, "TMPDIR", temporary));
    const files = readdirSync(temporary).filter((name) => !name.startsWith("tsx-"));
    if (processes.length + files.length === 0) return undefined;
    if (Date.now() > deadline)
      return `it left ${[...processes.map(({ pid }) => `pid ${pid}`), ...files].join(", ")}`;
    await sleep(50);
  }
}

const [jobs = "200", seed = String(Date.now())] = process.argv.slice(2);
const sharedMemory = readdirSync("/dev/shm");
const problems: string[] = [];
let next = 0;

async function lane(): Promise<void> {
  while (next < Number(jobs)) {
    const index = next++;
    const folder = mkdtempSync(join(tmpdir(), "soak-"));
    const temporary = join(folder, "tmp");
    mkdirSync(temporary);
    const scenario = drawScenario(`${seed} ${index}`, folder);
    const isOnNodes = NODE_FAULTS.some((fault) => fault === scenario.fault);
    if (isOnNodes ? !canMakeHosts : scenario.fault === "full-disk" && !canMakeSmallDisk) {
      console.log(`${index + 1}/${jobs} ${scenario.fault}: skipped, as this user cannot make its namespaces`);
      rmSync(folder, { recursive: true });
      continue;
    }
    const problem = await (isOnNodes ? driveNodes(scenario, HANG_MS) : drive(scenario, temporary));
    console.log(`${index + 1}/${jobs} ${scenario.fault} at ${scenario.faultAtMs} ms: ${problem ?? "ok"}`);
    if (problem) problems.push(`${JSON.stringify(scenario)}: ${problem}`);
    else rmSync(folder, { recursive: true });
  }
}

await Promise.all([lane(), lane(), lane()]);
for (const name of readdirSync("/dev/shm"))
  if (!sharedMemory.includes(name)) problems.push(`/dev/shm/${name} was left`);
console.log([`${jobs} jobs with the seed ${seed}: ${problems.length} problems`, ...problems].join("\n"));
process.exitCode = problems.length === 0 ? 0 : 1;
