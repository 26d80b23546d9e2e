// Node's side of a mixed group: the calls of mixed_rank.py.

import { writeFileSync } from "node:fs";
import { FileStore, initProcessGroup, PrefixStore, TCPStore } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";

const folder = process.argv[2];
const group = await initProcessGroup({ timeoutMs: 100_000 });
const { rank, worldSize: size } = group;
const results = {};

const values = (count, dtype = "float32") =>
  torch
    .arange(count)
    .remainder(5)
    .add(rank + 1)
    .to(dtype);

function keep(name, tensor) {
  const wide = tensor.to("float64");
  results[name] = [[...wide.toTypedArray().subarray(0, 12)], wide.sum().item()];
}

for (const dtype of ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64"]) {
  for (const op of [
    "sum",
    "product",
    "min",
    "max",
    ...(dtype.includes("float") ? ["avg"] : ["band", "bor", "bxor"]),
  ]) {
    const data = values(3, dtype);
    group.allReduceSync(data, { op });
    keep(`allReduce ${op} ${dtype}`, data);
  }
}

for (const count of [1, 7, 300_001]) {
  let data = values(count);
  await group.allReduce(data);
  keep(`allReduce ${count}`, data);
  for (const root of [0, 1]) {
    await group.broadcast((data = values(count)), root);
    keep(`broadcast ${count} ${root}`, data);
    await group.reduce((data = values(count)), root);
    if (rank === root) keep(`reduce ${count} ${root}`, data);
    const whole = torch.zeros([count * size]);
    await group.gather(whole, values(count), root);
    keep(`gather ${count} ${root}`, whole);
    await group.scatter(data, values(count * size), root);
    keep(`scatter ${count} ${root}`, data);
  }
  const whole = torch.zeros([count * size]);
  await group.allGather(whole, values(count));
  keep(`allGather ${count}`, whole);
  await group.reduceScatter(data, values(count * size));
  keep(`reduceScatter ${count}`, data);
  await group.allToAll(whole, values(count * size));
  keep(`allToAll ${count}`, whole);
}

const uneven = torch.zeros([rank * size]);
const splits = { outputSplits: group.ranks.map(() => rank), inputSplits: group.ranks };
await group.allToAll(uneven, values((size * (size - 1)) / 2), splits);
keep("allToAll uneven", uneven);

const received = torch.zeros([4]);
await Promise.all([
  group.send(values(4), (rank + 1) % size, { tag: 9 }),
  group.recv(received, (rank + size - 1) % size, { tag: 9 }),
]);
keep("ring", received);
await group.barrier();
await group.monitoredBarrier();

for (const members of [
  [0, 1],
  [1, 2],
]) {
  const subgroup = await group.newGroup(members);
  if (!subgroup) continue;
  const data = values(2);
  await subgroup.broadcast(data, members[1]);
  await subgroup.allReduce(data);
  keep(`subgroup ${members[0]}`, data);
}

const fileStore = new PrefixStore("shared", new FileStore(`${folder}/store`));
await fileStore.set(`from ${rank}`, `hello ${rank}`);
results.fileStore = String(await fileStore.get(`from ${(rank + 1) % size}`));
const port = rank === 1 ? 0 : Number(await fileStore.get("port"));
const tcpStore = new TCPStore("127.0.0.1", port, { isMaster: rank === 1 });
if (rank === 1) await fileStore.set("port", String(tcpStore.port));
await tcpStore.add("total", rank + 1);
await group.barrier();
results.tcpStore = String(await tcpStore.get("total"));
await group.barrier();

writeFileSync(`${folder}/${rank}.json`, JSON.stringify(results));
