// Prints the rank and size that each reader finds, a Python child's included.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { getContext } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import { data } from "torch-distributor/torch";

const { rank, worldSize, localRank, localWorldSize, nodeRank } = getContext();
const sampler = new data.DistributedSampler([0]);
const inPython = execFileSync(
  process.argv[2],
  ["-c", "import torch_distributor as t; c = t.get_context(); print(c.rank, c.world_size, sep='/', end='')"],
  { encoding: "utf8", cwd: fileURLToPath(new URL("../../../python", import.meta.url)) },
);
const group = await initProcessGroup();
const readers = [`${sampler.rank}/${sampler.numReplicas}`, `${group.rank}/${group.worldSize}`, inPython];
console.log(
  `${rank}/${worldSize} ${readers.join(" ")} local ${localRank}/${localWorldSize} node ${nodeRank}`,
);
await group.barrier();
await group.destroy();
