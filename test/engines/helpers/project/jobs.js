import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { slopeFor } from "./slopes.js";

function saveCheckpoint(text) {
  mkdirSync("saved", { recursive: true });
  writeFileSync("saved/state", text);
  return report({ saved: text }, { checkpoint: "saved" });
}

export async function train() {
  const torch = await import("torch-distributor/torch");
  const { DistributedDataParallel, initProcessGroup } = await import("torch-distributor/distributed");
  const group = await initProcessGroup();
  const model = new DistributedDataParallel(new torch.nn.Linear(1, 1, { bias: false }));
  const optimizer = new torch.optim.SGD(model.parameters(), { lr: 0.2 });
  const x = torch.tensor(JSON.parse(readFileSync("data/inputs.json", "utf8")));
  for (let step = 0; step < 50; step++) {
    optimizer.zeroGrad();
    torch.nn.functional.mseLoss(model.forward(x), x.mul(slopeFor(group.rank, group.worldSize))).backward();
    optimizer.step();
  }
  const slope = model.module.weight.item().toFixed(3);
  console.log(`slope ${slope}`);
  if (group.rank === 0) await saveCheckpoint(slope);
  const places = await group.allGatherObject({ ...getContext(), host: hostname() });
  await group.destroy();
  return { slope, backend: group.backend, places };
}

/** How many runs each rank's process has had, as a new group gathers them. */
export async function countRuns() {
  const { initProcessGroup } = await import("torch-distributor/distributed");
  globalThis.runs = (globalThis.runs ?? 0) + 1;
  return (await (await initProcessGroup()).allGatherObject(globalThis.runs)).join();
}

export async function fail() {
  if (getContext().rank !== 1) return sleep(1e9);
  console.log("about to fail");
  throw new RangeError("the loss is not a number");
}

export function wait() {
  process.on("SIGTERM", () => {
    console.log("stopped gracefully");
    process.exit(0);
  });
  console.log("waiting");
  return sleep(1e9);
}

/** Waits in the first attempt, and in the next reports what that one saved. */
export async function resume() {
  const { rank, restartCount } = getContext();
  if (restartCount > 0)
    return report({ resumed: readFileSync(`${getCheckpoint()}/state`, "utf8"), host: hostname() });
  if (rank === 0) await saveCheckpoint("step 7");
  await wait();
}

/** Prints numbers until STOP_FILE exists, and gives how many. */
export async function count() {
  let next = 0;
  for (; !existsSync(process.env.STOP_FILE); await sleep(5)) console.log(next++);
  return next;
}

export async function readPackage() {
  return (await import("helper")).default;
}

export function describeRank() {
  const mpi = (name) => process.env[`OMPI_COMM_WORLD_${name}`];
  const openMpi = `${mpi("RANK")}/${mpi("SIZE")} ${mpi("LOCAL_RANK")}/${mpi("LOCAL_SIZE")}`;
  return report({ ...getContext(), host: hostname(), gpus: process.env.CUDA_VISIBLE_DEVICES, openMpi });
}

/** Saves a shard when it is told to end, and says how many signals it got. */
export async function saveOnSignal() {
  const signals = [];
  for (const name of ["SIGTERM", "SIGUSR1"]) process.on(name, () => signals.push(name));
  console.log("waiting");
  while (!signals.includes("SIGTERM")) await sleep(20);
  await sleep(1500);
  const folder = `saved-${getContext().rank}`;
  mkdirSync(folder);
  writeFileSync(`${folder}/${getContext().rank}`, signals.join());
  await report({}, { checkpoint: folder, sharded: true });
}

/** All-reduces until STOP_FILE exists. */
export async function reduceUntilStopped() {
  const { initProcessGroup } = await import("torch-distributor/distributed");
  const group = await initProcessGroup();
  console.log("waiting");
  for (const stops = Int32Array.of(0); stops[0] === 0; await sleep(100)) {
    stops[0] = Number(existsSync(process.env.STOP_FILE));
    await group.allReduce(stops);
  }
  return group.worldSize;
}
