// A user's sweep: `node sweep.js OPTIONS`, with the options of each trial's job.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { ASHAScheduler, gridSearch, Tuner } from "torch-distributor/tune";

/** Never ends by itself. The better trial fails once, after its first step. */
async function train({ loss }) {
  const { rank, worldSize } = getContext();
  if (rank !== 0) return new Promise(() => setInterval(() => {}, 1000));
  const latest = getCheckpoint();
  mkdirSync("saved", { recursive: true });
  for (let step = latest ? Number(readFileSync(`${latest}/step`)) + 1 : 1; ; step++) {
    writeFileSync("saved/step", String(step));
    await report({ loss, step, worldSize, host: hostname() }, { checkpoint: "saved" });
    if (loss === 1 && !latest) throw new Error("flaky");
  }
}

await new Tuner(train, {
  name: "sweep",
  paramSpace: { loss: gridSearch([1, 2]) },
  metric: "loss",
  mode: "min",
  scheduler: new ASHAScheduler({ maxT: 3 }),
  maxFailures: 1,
  checkpointConfig: { numToKeep: 1 },
  distributor: JSON.parse(process.argv[2]),
}).fit();
