import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import * as torch from "torch-distributor/torch";
import { describe, expect, test, vi } from "vitest";

const { DataLoader, getWorkerInfo } = torch.data;

async function valuesOf(loader) {
  const batches = [];
  for await (const batch of loader) batches.push(batch.toArray());
  return batches;
}

async function* countTo(end) {
  for (let value = 0; value < end; value++) yield value;
}

describe("an iterable data set", () => {
  test("may be synchronous, asynchronous or a stream", async () => {
    const batches = [[0, 1], [2, 3], [4]];
    const set = new DataLoader(new Set([0, 1, 2, 3, 4]), { batchSize: 2 });
    expect(Array.from(set, (batch) => batch.toArray())).toEqual(batches);
    expect(await valuesOf(set)).toEqual(batches);
    expect(await valuesOf(new DataLoader(countTo(5), { batchSize: 2, prefetchFactor: 3 }))).toEqual(batches);
    const stream = new DataLoader(Readable.from(countTo(5)), { batchSize: 2, dropLast: true });
    expect(await valuesOf(stream)).toEqual(batches.slice(0, 2));
    expect(getWorkerInfo()).toBeNull();
  });

  test.each([null, 2])("is closed when the loop is left, with prefetchFactor %s", async (prefetchFactor) => {
    const stream = Readable.from(countTo(Infinity));
    for await (const _ of new DataLoader(stream, { prefetchFactor })) break;
    expect(stream.destroyed).toBe(true);
  });

  test("that can be read only once gets a warning in its second epoch", async () => {
    using warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    const loader = new DataLoader(countTo(2));
    await valuesOf(loader);
    expect(warn).not.toHaveBeenCalled();
    await valuesOf(loader);
    expect(warn.mock.calls[0][1]).toContain("can be read only once");
  });
});

describe("an async data set", () => {
  test.each([
    [null, [0]],
    [2, [0, 1, 2]],
  ])("with prefetchFactor %s has begun %j at the first batch", async (prefetchFactor, expected) => {
    const begun = [];
    const dataset = { length: 9, at: async (index) => begun.push(index) };
    for await (const _ of new DataLoader(dataset, { prefetchFactor })) break;
    expect(begun).toEqual(expected);
  });

  test("gives the batches before a prefetched failure, and then throws it", async () => {
    const dataset = {
      length: 9,
      at: (index) => (index < 2 ? index : Promise.reject(new Error(`no ${index}`))),
    };
    const seen = [];
    const loop = async () => {
      for await (const batch of new DataLoader(dataset, { prefetchFactor: 4 })) seen.push(batch.item());
    };
    await expect(loop()).rejects.toThrow("no 2");
    expect(seen).toEqual([0, 1]);
  });

  test("draws the same numbers in whichever order its samples arrive, and so does the loop", async () => {
    async function drawsWith(turnsFor) {
      const dataset = {
        length: 8,
        async at(index) {
          const early = torch.rand([1]);
          for (let turn = turnsFor(index); turn >= 0; turn--) await setImmediate();
          return torch.cat([early, torch.randn([1]), torch.nn.functional.dropout(torch.rand([4]), 0.5)]);
        },
      };
      torch.manualSeed(3);
      const draws = [];
      for await (const batch of new DataLoader(dataset, { batchSize: 2, prefetchFactor: 2 }))
        draws.push(...batch.toArray(), torch.rand([2]).toArray());
      return draws;
    }
    const draws = await drawsWith((index) => index);
    expect(await drawsWith((index) => 8 - index)).toEqual(draws);
    expect(new Set(draws.map(([, second]) => second)).size).toBe(draws.length);
  });
});

test.each([
  [() => [...new DataLoader([1], { numWorkers: 1 })], "for await"],
  [() => [...new DataLoader(countTo(1))], "for await"],
  [() => new DataLoader(countTo(1), { shuffle: true }), "sets the order itself"],
  [() => new DataLoader(countTo(1)).length, "has no length"],
  [() => new DataLoader([1], { numWorkers: -1 }), "from 0 to 256"],
])("a mistake is named: %s", (mistake, message) => {
  expect(mistake).toThrow(message);
});
