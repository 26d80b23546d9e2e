import type { Backend } from "../../distributed/index.js";

/** Runs in each rank of the doctor's job. */
export async function sumRanks(backend: Backend): Promise<number> {
  // The doctor itself must start where the addon does not load.
  const { initProcessGroup } = await import("../../distributed/index.js");
  const group = await initProcessGroup({ backend });
  const data = Float32Array.of(group.rank + 1);
  await group.allReduce(data);
  await group.destroy();
  return data[0]!;
}
