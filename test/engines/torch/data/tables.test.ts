import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../../helpers/folders.js";
import { requires } from "../../helpers/python.js";

const { DataLoader, TableDataset } = torch.data;
/** Ray Tune brings pyarrow and pandas with it. */
const python = process.env.TORCH_DISTRIBUTOR_TEST_RAY_PYTHON ?? "";

const plain = (row) =>
  Object.fromEntries(
    Object.entries(row).map(([name, value]) => [
      name,
      torch.isTensor(value) ? [value.dtype, value.toArray()] : value,
    ]),
  );

const rowOf = (i) => ({
  id: ["int64", i],
  small: ["int8", (i % 200) - 100],
  large: ["uint32", 2 ** 32 - 1 - i],
  flag: ["bool", i % 3 === 0],
  score: ["float32", i % 5 === 0 ? NaN : i / 4],
  count: ["int32", i % 7 === 0 ? -1 : i],
  price: ["float64", (i - 50) / 100],
  text: i % 4 === 0 ? null : `é${i}`,
  kind: "abc"[i % 3],
  when: new Date(Date.UTC(2020, 0, 1, 0, 0, i)),
  vector: ["float32", [i, 0 - i]],
  grid: [
    "int16",
    [
      [i, 1],
      [2, 3],
    ],
  ],
  tokens: ["int64", Array.from({ length: i % 3 }, () => i)],
  words: ["x", String(i)],
  image: { bytes: Uint8Array.of(255, i % 256), path: `${i}.png` },
});

requires(existsSync(python), "pyarrow and pandas")("tables that Python wrote", () => {
  const folder = temporaryFolder();
  const open = (name, options) => TableDataset.open(join(folder, name), options);
  beforeAll(() => void execFileSync(python, [join(import.meta.dirname, "write_tables.py"), folder]));

  test.each([
    ...["snappy", "gzip", "brotli", "zstd", "lz4", "none", "pages"].map((name) => `${name}.parquet`),
    ...["lz4", "zstd", "uncompressed"].map((name) => `${name}.feather`),
    "stream.arrow",
  ])("%s has every kind of column", async (name) => {
    const table = await open(name, { fillNull: { count: -1 } });
    expect(table.length).toBe(30_000);
    for (const index of [0, 1, 5, 9001, 11_999, 24_000, 29_999])
      expect(plain(await table.at(index))).toEqual(rowOf(index));
  });

  test("a folder from pandas is one table, in workers too", async () => {
    const table = await open("pandas", { columns: ["id", "kind", "text", "vector"] });
    const rows = [];
    for await (const batch of new DataLoader(table, { batchSize: 64, shuffle: true, numWorkers: 2 })) {
      const vectors = batch.vector.toArray();
      batch.id.toArray().forEach((id, at) => (rows[id] = [batch.kind[at], batch.text[at], vectors[at]]));
    }
    const expected = Array.from({ length: 200 }, (_, index) => rowOf(index));
    expect(rows).toEqual(expected.map(({ kind, text, vector }) => [kind, text, vector[1]]));
  });

  test("what makes no tensor is refused with its fix", async () => {
    const batchOf = async (name) => (await open("snappy.parquet", { columns: [name] })).getBatch([13, 14]);
    await expect(batchOf("count")).rejects.toThrow(/"count" has a null in row 14.*fillNull/);
    await expect(batchOf("tokens")).rejects.toThrow(/list of 1 in row 13 and of 2 in row 14.*collateFn/);
    const mixed = TableDataset.open(["snappy.parquet", "other.parquet"].map((name) => join(folder, name)));
    await expect(mixed).rejects.toThrow(/"id" is int64 in .* but float64 in/);
  });
});
