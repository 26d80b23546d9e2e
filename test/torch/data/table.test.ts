import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Table, tableFromArrays, tableToIPC } from "apache-arrow";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { expect, test, vi } from "vitest";
import { PIECES } from "#lib/torch/data/pieces.js";
import { arrow } from "#lib/torch/data/table/arrow.js";
import { lz4BlockDecoder } from "#lib/torch/data/table/codecs.js";
import { temporaryFolder } from "../../helpers/folders.js";

const { ConcatDataset, DataLoader, DistributedSampler, TableDataset, randomSplit } = torch.data;
const range = (length, start = 0) => Array.from({ length }, (_, index) => start + index);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

const folder = temporaryFolder();
const [PIECE_COUNT, ROWS] = [12, 20];
const ids = range(PIECE_COUNT * ROWS);

function writeTable(name, format) {
  const pieces = range(PIECE_COUNT).map((piece) =>
    tableFromArrays({ id: Int32Array.from(range(ROWS, piece * ROWS)) }),
  );
  writeFileSync(join(folder, name), tableToIPC(new Table(pieces.flatMap(({ batches }) => batches)), format));
  return join(folder, name);
}
const [file, stream] = [writeTable("file.arrow", "file"), writeTable("stream.arrow", "stream")];

/** The ids of one pass, and how many pieces were read for it. */
async function pass(dataset, options) {
  using read = vi.spyOn(arrow, "read");
  const seen = [];
  for await (const { id } of new DataLoader(dataset, { batchSize: 7, ...options }))
    seen.push(...id.toArray());
  return { seen, reads: read.mock.calls.length };
}

test.each([file, stream])("a pass reads each piece once, shuffled or not", async (path) => {
  expect(await pass(await TableDataset.open(path))).toEqual({ seen: ids, reads: PIECE_COUNT });
  for (const options of [{}, { prefetchFactor: 3 }, { collateFn: torch.data.defaultCollate }]) {
    const { seen, reads } = await pass(await TableDataset.open(path), { shuffle: true, ...options });
    expect([sorted(seen), reads]).toEqual([ids, PIECE_COUNT]);
    expect(new Set(seen.slice(0, ROWS).map((id) => Math.floor(id / ROWS))).size).toBeGreaterThan(1);
  }
});

test("a rank reads only its own pieces", async () => {
  const table = await TableDataset.open(file);
  const sampler = new DistributedSampler(table, { numReplicas: 3, rank: 1 });
  expect((await pass(table, { sampler })).reads).toBe(PIECE_COUNT / 3);
});

test("a split of joined tables reads each piece once too", async () => {
  torch.manualSeed(0);
  for (const shuffle of [false, true]) {
    const joined = new ConcatDataset([await TableDataset.open(file), await TableDataset.open(stream)]);
    const [part] = randomSplit(joined, [0.8, 0.2]);
    const { seen, reads } = await pass(part, { shuffle });
    expect(sorted(seen)).toEqual(sorted(part.indices.map((index) => index % ids.length)));
    expect(reads).toBe(2 * PIECE_COUNT);
  }
});

test("ranks share any pieces as they share other data", () => {
  const cases = [
    fc.array(fc.nat(9), { maxLength: 9 }),
    fc.integer({ min: 1, max: 7 }),
    fc.boolean(),
    fc.boolean(),
  ];
  const property = fc.property(...cases, fc.boolean(), (lengths, numReplicas, shuffle, dropLast, pad) => {
    const length = lengths.reduce((a, b) => a + b, 0);
    const sharesOf = (dataset) =>
      range(numReplicas).map((rank) => [
        ...new DistributedSampler(dataset, { numReplicas, rank, shuffle, dropLast, pad }),
      ]);
    const [plain, pieced] = [
      sharesOf({ length }),
      sharesOf({ length, [PIECES]: () => ({ lengths, held: 2 }) }),
    ];
    expect(pieced.map((share) => share.length)).toEqual(plain.map((share) => share.length));
    expect(new Set(pieced.flat()).size).toBe(new Set(plain.flat()).size);
    if (!pad && !dropLast)
      for (const shares of [plain, pieced]) expect(sorted(shares.flat())).toEqual(range(length));
  });
  fc.assert(property, { seed: 1 });
});

test("a file that is cut anywhere is refused by name", async () => {
  const bytes = readFileSync(file);
  const path = join(folder, "cut.bin");
  const property = fc.asyncProperty(fc.nat(bytes.length - 1), async (length) => {
    writeFileSync(path, bytes.subarray(0, length));
    await expect(TableDataset.open(path)).rejects.toThrow(`Cannot read the table ${path}`);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("an LZ4 block that claims more than it can hold is refused", async () => {
  const decode = await lz4BlockDecoder();
  const block = Uint8Array.of(0x22, 1, 2, 2, 0, 0x10, 9);
  expect([...decode(block, 9)]).toEqual([1, 2, 1, 2, 1, 2, 1, 2, 9]);
  expect(() => decode(block, 2 ** 31)).toThrow("damaged");
});

test.each([
  [() => TableDataset.open(file, { columns: ["ID"] }), 'no column "ID". Did you mean "id"?'],
  [() => TableDataset.open(file, { fillNull: { id: 0.5 } }), "a value of its type, int32"],
  [() => TableDataset.open([]), "at least one"],
  [() => TableDataset.open(temporaryFolder()), "has no .parquet"],
  [() => TableDataset.open("package.json"), "neither Parquet nor Arrow"],
  [async () => (await TableDataset.open(file)).at(240), "from -240 to 239"],
])("a mistake is named: %s", async (mistake, message) => {
  await expect(mistake()).rejects.toThrow(message);
});
