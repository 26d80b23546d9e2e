import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";

const { DataLoader, getWorkerInfo } = torch.data;

async function batchesOf(loader) {
  const batches = [];
  for await (const batch of loader) batches.push(batch);
  return batches;
}

test("persistent workers take turns, repeat their draws from a seed, and leave the loop's alone", async () => {
  const dataset = {
    length: 5,
    at: (index) => ({ index, thread: threadId, id: getWorkerInfo().id, x: torch.rand([]), y: Math.random() }),
  };
  const options = { batchSize: 2, shuffle: true };
  const loader = new DataLoader(dataset, { ...options, numWorkers: 2, persistentWorkers: true });
  const column = (batches, name) => batches.flatMap((batch) => batch[name].toArray());
  const threads = torch.getNumThreads();

  torch.manualSeed(1);
  const order = [...new DataLoader([0, 1, 2, 3, 4], options)].flatMap((batch) => batch.toArray());
  const nextDraw = torch.rand([]).item();
  torch.manualSeed(1);
  const first = await batchesOf(loader);
  expect(column(first, "index")).toEqual(order);
  expect(column(first, "id")).toEqual([0, 0, 1, 1, 0]);
  expect([torch.rand([]).item(), torch.getNumThreads()]).toEqual([nextDraw, threads]);

  const second = await batchesOf(loader);
  torch.manualSeed(1);
  const again = await batchesOf(loader);
  for (const name of ["x", "y", "thread"]) expect(column(again, name)).toEqual(column(first, name));
  for (const name of ["x", "y"]) expect(new Set(column([...first, ...second], name)).size).toBe(10);
});

test("tensors go to a worker and come back without a copy", async () => {
  const rows = torch.zeros([2]);
  const dataset = { length: 1, at: () => rows, getBatch: () => rows };
  const [batch] = await batchesOf(new DataLoader(dataset, { numWorkers: 1 }));
  batch.add_(1);
  expect(rows.toArray()).toEqual([1, 1]);
});

test("a worker's error comes in its turn, with its type, code and stack", async () => {
  function decodeSample(index) {
    if (index === 1) throw Object.assign(new RangeError("bad sample"), { code: "EBAD" });
    return index;
  }
  const batches = new DataLoader({ length: 3, at: decodeSample }, { numWorkers: 1 })[Symbol.asyncIterator]();
  expect((await batches.next()).value.item()).toBe(0);
  const error = await batches.next().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(RangeError);
  expect(error.code).toBe("EBAD");
  expect(error.stack).toMatch(/bad sample\n.*decodeSample.*workers\.test\.ts[^]*in DataLoader worker 0$/);
});

test("leaving a loop ends its workers, after their data sets have cleaned up", async () => {
  const marker = join(temporaryFolder(), "closed");
  const dataset = {
    async *[Symbol.asyncIterator]() {
      try {
        for (;;) yield getWorkerInfo().id;
      } finally {
        writeFileSync(marker, "");
      }
    },
  };
  const workers = () => process.report.getReport().workers.length;
  const before = workers();
  for await (const _ of new DataLoader(dataset, { numWorkers: 1 })) {
    expect(workers()).toBeGreaterThan(before);
    break;
  }
  expect(existsSync(marker)).toBe(true);
  expect(workers()).toBeLessThanOrEqual(before);
});

test("a data set that cannot be copied is refused before any worker starts", async () => {
  const dataset = { length: 1, at: () => 1, cache: new WeakMap() };
  await expect(batchesOf(new DataLoader(dataset, { numWorkers: 1 }))).rejects.toThrow(
    /each worker gets a copy.*WeakMap.*dataset\.cache/s,
  );
});
