import { createHash } from "node:crypto";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { runRandomSequence } from "./helpers/random-sequence.js";
import { hostBackends, onRanks } from "./helpers/ranks.js";

describe.each(hostBackends)("%s", (backend) => {
  test.each([1, 2, 3, 5])(
    "random sequences match the reference on %i ranks, and in a subgroup",
    async (size) => {
      const results = await onRanks(size, { backend }, async (group) => {
        const checked = await runRandomSequence(group, size, size === 2 ? 200 : 100);
        const subgroup = await group.newGroup(
          [4, 2, 1].filter((rank) => rank < size).concat(size === 1 ? [0] : []),
        );
        const inSubgroup = subgroup && (await runRandomSequence(subgroup, 7, 30));
        return { backend: group.backend, checked, inSubgroup, subgroupRank: subgroup?.rank };
      });

      expect(results.map((result) => result.backend)).toEqual(Array(size).fill(backend));
      expect(results.map((result) => result.subgroupRank)).toEqual(
        size === 1 ? [0] : [undefined, 0, 1, undefined, 2].slice(0, size),
      );
      expect(results.at(-1)!.checked).toBeGreaterThanOrEqual(100);
      expect(results.at(-1)!.inSubgroup).toBeGreaterThanOrEqual(30);
    },
  );

  test("objects, views, overlapping buffers and unusual dtypes", async () => {
    const results = await onRanks(3, { backend }, async (group) => {
      const { rank } = group;
      // Left unawaited, so that the object collective has to keep its place in the queue.
      const gathering = group.allGatherObject({ rank, names: new Map([["x".repeat(rank * 200_000), 1n]]) });
      const count = Int32Array.of(1);
      group.allReduceSync(count);
      const gathered = (await gathering).map((item) => [item.rank, [...item.names.keys()][0]!.length]);
      const state = await group.broadcastObject(rank === 2 ? { weight: torch.ones([2]) } : undefined, 2);

      const inPlace = new Int32Array(3).fill(rank);
      await group.allGather(inPlace, inPlace.subarray(rank, rank + 1));
      const swapped = Int32Array.of(rank, rank + 10, rank + 20);
      await group.allToAll(swapped, swapped);
      const rows = torch.zeros([3 * (rank + 1), 2]);
      const splits = { inputSplits: [1, 2, 3], outputSplits: [rank + 1, rank + 1, rank + 1] };
      await group.allToAll(rows, torch.ones([6, 2]).mul(rank), splits);

      const weight = torch.ones([2, 3], { requiresGrad: true });
      await group.allReduce(weight.t());
      const complex = torch.viewAsComplex(torch.tensor([[1, rank]]));
      await group.allReduce(complex, { op: "avg" });
      const tiny = torch.tensor([rank + 0.5]).to("float8_e4m3fn");
      await group.broadcast(tiny, 1);
      return {
        gathered,
        count: count[0],
        state: state.weight.toArray(),
        words: [group.broadcastObjectSync(`from ${rank}`, 1), ...group.allGatherObjectSync(rank)],
        inPlace: [...inPlace],
        swapped: [...swapped],
        rows: rows.select(1, 1).toArray(),
        weight: weight.sum().item(),
        complex: torch.viewAsReal(complex).toArray(),
        tiny: tiny.to("float32").item(),
      };
    });

    expect(results[1]).toEqual({
      gathered: [0, 1, 2].map((rank) => [rank, rank * 200_000]),
      count: 3,
      state: [1, 1],
      words: ["from 1", 0, 1, 2],
      inPlace: [0, 1, 2],
      swapped: [10, 11, 12],
      rows: [0, 0, 1, 1, 2, 2],
      weight: 18,
      complex: [[1, 1]],
      tiny: 1.5,
    });
  });

  test("sends keep their order for each tag, and go on while collectives wait", async () => {
    const [, received] = await onRanks(2, { backend }, async (group) => {
      const messages = [0, 1, 2, 3, 4, 5].map((index) =>
        new Float32Array(200_000).fill(group.rank ? -1 : index),
      );
      if (group.rank === 0) {
        const barrier = group.barrier();
        await Promise.all([
          barrier,
          ...messages.map((data, index) => group.send(data, 1, { tag: index % 2 })),
        ]);
      } else {
        for (const index of [1, 3, 5, 0, 2, 4]) group.recvSync(messages[index]!, 0, { tag: index % 2 });
        await group.barrier();
      }
      return messages.map((data) => [...new Set(data)]);
    });

    expect(received).toEqual([[0], [1], [2], [3], [4], [5]]);
  });
});

test("auto takes shared memory, on which all ranks get the same bits, and NaN is not lost", async () => {
  const results = await onRanks(3, {}, (group) => {
    torch.manualSeed(group.rank);
    const digest = createHash("sha256");
    for (const dtype of ["float32", "float16", "bfloat16"] as const) {
      for (const count of [7, 3000, 1_000_003]) {
        const data = torch.randn([count]).to(dtype);
        group.allReduceSync(data, { op: "avg" });
        digest.update(data.toTypedArray());
      }
    }
    const largest = Float32Array.of(0, 0, 0).fill(NaN, group.rank, group.rank + 1);
    group.allReduceSync(largest, { op: "max" });
    return [group.backend, digest.digest("hex"), ...largest];
  });

  expect(results).toEqual(Array(3).fill(["shm", results[0]![1], NaN, NaN, NaN]));
});
