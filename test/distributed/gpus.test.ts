// Which ranks open NCCL, and on which GPU. The GPUs and NCCL are stand-ins here: test/gpu/ has the real ones.

import { expect, test } from "vitest";
import { startRanks } from "./helpers/unsupervised.js";

interface Case {
  /** The GPUs that each rank sees. */
  gpus: string[][];
  backend?: string;
  /** What our launcher gave each rank. */
  given?: string[];
}

const bound = [["a"], ["b"], ["c"]];
const all = Array<string[]>(3).fill(["a", "b", "c"]);
const nccl = (device: number) => ({ opened: 2, selected: [device] });
const none = { opened: 0 };

const cases: Record<string, [Case, object[]]> = {
  "a GPU for each local rank": [{ gpus: all }, [0, 1, 2].map(nccl)],
  "each rank sees only its own": [{ gpus: bound }, [0, 0, 0].map(nccl)],
  "the same, by name": [{ gpus: bound, backend: "nccl" }, Array(3).fill({ ...nccl(0), backend: "nccl" })],
  "one rank has none": [{ gpus: [["a"], [], ["c"]] }, Array(3).fill(none)],
  "two ranks have one": [{ gpus: [["a"], ["b"], ["a"]] }, Array(3).fill(none)],
  "too few, by name": [
    { gpus: Array(3).fill(["a"]), backend: "nccl" },
    Array(3).fill({ opened: 0, error: expect.stringContaining("a GPU for each rank, but 3 ranks share 1") }),
  ],
  "the launcher's choice": [{ gpus: all, given: ["cuda:2", "cuda:0", "cuda:1"] }, [2, 0, 1].map(nccl)],
  "useGpu: false": [{ gpus: all, given: ["cpu", "cpu", "cpu"] }, Array(3).fill({ opened: 0, selected: [] })],
};

// As under srun, nothing says that all ranks are Node, or how many share a host.
test("the ranks agree on NCCL, for a group and its subgroup, and select a GPU once", async () => {
  const ranks = await startRanks(
    3,
    `const { addon } = await import("#lib/addon/addon.js");
     process.env.LOCAL_RANK = rank;
     const seen = {};
     for (const [name, [{ gpus, backend, given }]] of Object.entries(${JSON.stringify(cases)})) {
       const calls = (seen[name] = { opened: 0, selected: [] });
       addon.cudaDeviceCount = () => gpus[rank].length;
       addon.cudaDevice = () => 0;
       addon.gpuUuid = (device) => Buffer.from(gpus[rank][device]);
       addon.setCudaDevice = (device) => calls.selected.push(device);
       addon.openNccl = () => (calls.opened++, null);
       process.env.TORCH_DISTRIBUTOR_CONTEXT = given ? JSON.stringify({ rank, worldSize: 3, device: given[rank] }) : "";
       try {
         const group = await initProcessGroup({ backend });
         calls.backend = group.backend;
         await (await group.newGroup(group.ranks)).barrier();
         await group.destroy();
       } catch (error) {
         calls.error = error.message;
       }
     }
     say(seen);`,
    { TORCH_DISTRIBUTOR_ALL_NODE: "", LOCAL_WORLD_SIZE: "" },
  );
  for (const [index, rank] of ranks.entries()) {
    const expected = Object.entries(cases).map(([name, [, outcomes]]) => [name, outcomes[index]]);
    const seen = await rank.next();
    expect(seen).toMatchObject(Object.fromEntries(expected));
    expect(Object.keys(seen).filter((name) => "error" in (seen[name] as object))).toEqual([
      "too few, by name",
    ]);
  }
});
