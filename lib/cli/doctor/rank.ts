import { type Backend, initProcessGroup } from "../../distributed/index.js";

/** Runs in each rank of the doctor's job. */
export default async function sumRanks(backend: Backend): Promise<number> {
  const group = await initProcessGroup({ backend });
  const data = Float32Array.of(group.rank + 1);
  await group.allReduce(data);
  await group.destroy();
  return data[0]!;
}
