import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { afterEach, describe, expect, test, vi } from "vitest";
import { setDefaultWorld } from "#lib/torch/data/distributed-sampler.js";

const { DataLoader, DistributedSampler, Subset, TensorDataset, defaultCollate, randomSplit } = torch.data;

describe("DistributedSampler", () => {
  afterEach(() => {
    vi.unstubAllEnvs();
    setDefaultWorld(undefined);
  });

  test("deals equal shares that cover the data, or that never repeat with dropLast", () => {
    const cases = [fc.nat(60), fc.integer({ min: 1, max: 9 }), fc.boolean(), fc.boolean()];
    const property = fc.property(...cases, (length, numReplicas, shuffle, dropLast) => {
      const shares = Array.from({ length: numReplicas }, (_, rank) => [
        ...new DistributedSampler({ length }, { numReplicas, rank, shuffle, dropLast }),
      ]);
      const each = (dropLast ? Math.floor : Math.ceil)(length / numReplicas);
      expect(shares.map((share) => share.length)).toEqual(shares.map(() => each));
      expect(new Set(shares.flat()).size).toBe(dropLast ? each * numReplicas : length);
    });
    fc.assert(property, { seed: 1 });
  });

  test("shuffles anew for each epoch", () => {
    const sampler = new DistributedSampler({ length: 20 });
    const first = [...sampler];
    expect([...sampler]).toEqual(first);
    sampler.setEpoch(1);
    expect([...sampler]).not.toEqual(first);
  });

  test("takes its place from the process group, else the environment, else is alone", () => {
    const share = () => [...new DistributedSampler({ length: 4 }, { shuffle: false })];
    expect(share()).toEqual([0, 1, 2, 3]);
    vi.stubEnv("RANK", "1").stubEnv("WORLD_SIZE", "2");
    expect(share()).toEqual([1, 3]);
    setDefaultWorld({ rank: 2, worldSize: 4 });
    expect(share()).toEqual([2]);
  });
});

describe("DataLoader", () => {
  test("slices whole tensors, through a subset too", () => {
    const dataset = new TensorDataset(torch.arange(10));
    const at = vi.spyOn(dataset, "at");
    const batches = [...new DataLoader(new Subset(dataset, [9, 4, 2]), { batchSize: 2 })];
    expect(batches.map(([values]) => values.toArray())).toEqual([[9, 4], [2]]);
    expect(at).not.toHaveBeenCalled();
  });

  test("takes an array as data, an array as sampler, and a collateFn", () => {
    const loader = new DataLoader(["a", "b", "c"], {
      batchSize: 2,
      sampler: [2, 0, 1],
      collateFn: (s) => s.join(""),
    });
    expect([...loader]).toEqual(["ca", "b"]);
  });

  test("joins numbers as float32 and bigints as int64, inside arrays and objects", () => {
    const sample = (n) => ({ pair: [n, BigInt(n)], pixels: Uint8Array.of(n, n) });
    const { pair, pixels } = defaultCollate([sample(1), sample(2)]);
    expect([...pair, pixels].map((batch) => [batch.dtype, batch.toArray()])).toEqual([
      ["float32", [1, 2]],
      ["int64", [1, 2]],
      [
        "uint8",
        [
          [1, 1],
          [2, 2],
        ],
      ],
    ]);
  });
});

test.each([
  [() => new TensorDataset(torch.ones([2]), torch.ones([3])), "numbers of rows to be the same"],
  [() => new DataLoader(torch.ones([2])), "such as a TensorDataset"],
  [() => new DataLoader([1], { shuffle: true, sampler: [0] }), "Leave out shuffle"],
  [() => new DataLoader([1], { batch_size: 2 }), 'Did you mean "batchSize"?'],
  [() => [...new DataLoader(new TensorDataset(torch.ones([2])), { sampler: [2] })], "the index to be"],
  [() => defaultCollate([{ ids: [1] }, { ids: [1, 2] }]), "sample[ids] to be of one size"],
  [() => randomSplit([1, 2, 3], [1, 1]), "add up to 3"],
  [() => new DistributedSampler([1], { numReplicas: 2, rank: 2 }), "an integer from 0 to 1"],
])("a mistake is named: %s", (mistake, message) => {
  expect(mistake).toThrow(message);
});

test("samples that are promises make a promise of their batch", async () => {
  const [batch] = new DataLoader({ length: 2, at: async (index) => ({ index }) }, { batchSize: 2 });
  expect((await batch).index.toArray()).toEqual([0, 1]);
});
