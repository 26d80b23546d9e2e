// The two backends take turns in the same processes, so that a slow spell of the machine hits both.
import { readFileSync } from "node:fs";
import { initProcessGroup } from "torch-distributor/distributed";

const rounds = 5;
const callsBySize = new Map([
  [4, 100],
  [64 << 10, 50],
  [1 << 20, 20],
  [16 << 20, 8],
]);
const sentByHost = () => Number(readFileSync("/sys/class/net/wire/statistics/tx_bytes", "utf8"));

/**
 * @param {import("torch-distributor/distributed").ProcessGroup} group
 * @param {number} bytes
 * @param {number} calls
 */
function measure(group, bytes, calls) {
  const data = new Float32Array(bytes / 4).fill(1);
  group.allReduceSync(data, { op: "max" });
  data.fill(2 ** -100);
  const before = sentByHost();
  group.barrierSync();
  const start = performance.now();
  for (let call = 0; call < calls; call++) group.allReduceSync(data);
  const slowest = Float64Array.of(performance.now() - start);
  group.allReduceSync(slowest, { op: "max" });
  const sent = Float64Array.of(process.env.LOCAL_RANK === "0" ? sentByHost() - before : 0);
  group.allReduceSync(sent);
  if (data.some((value) => value !== 2 ** -100 * 4 ** calls)) throw new Error("The sums are wrong.");
  return { bytes, microseconds: (1000 * Number(slowest[0])) / calls, sent: Number(sent[0]) / calls };
}

const turns = [];
for (let round = 0; round < rounds; round++) {
  for (const backend of /** @type {const} */ (["auto", "gloo"])) {
    const group = await initProcessGroup({ backend });
    for (const [bytes, calls] of callsBySize)
      turns.push({ backend: group.backend, ...measure(group, bytes, calls) });
    await group.destroy();
  }
}
if (process.env.RANK === "0") console.log(JSON.stringify(turns));
