/** A rank of the soak's elastic job. Its total is the same on any number of ranks, if every step counts once. */
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { getCheckpoint, report } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";

const [steps, stepsPerCheckpoint] = process.argv.slice(2).map(Number) as [number, number];
const read = (file: string) =>
  JSON.parse(readFileSync(file, "utf8")) as Record<"step" | "total" | "worldSize", number>;

const latest = getCheckpoint();
const saved = latest ? read(`${latest}/shard-0`) : { step: 0, total: 0, worldSize: 0 };
for (let rank = 1; rank < saved.worldSize; rank++)
  if (read(`${latest}/shard-${rank}`).step !== saved.step) throw new Error(`${latest} is torn.`);

const group = await initProcessGroup();
const { rank, worldSize } = group;
const work = mkdtempSync("work-");
let { total } = saved;
console.log("training");
for (let step = saved.step + 1; step <= steps; step++) {
  const sum = Float64Array.of(step);
  await group.allReduce(sum);
  total += sum[0]! / worldSize;
  if (step % stepsPerCheckpoint === 0) {
    writeFileSync(`${work}/shard-${rank}`, JSON.stringify({ step, total, worldSize }));
    await report({}, { checkpoint: work, sharded: true });
  }
  await sleep(10);
}
console.log(`total ${total}`);
await group.destroy();
