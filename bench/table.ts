// The memory of one shuffled pass over a table, and over one ten times as large. Garbage makes any longer run peak
// higher, so the small table also gets ten passes.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { TorchDistributor } from "torch-distributor";
import { data } from "torch-distributor/torch";
import { scratchFolder } from "./support/scratch.js";

const [smallRows, pieceRows] = [300_000, 25_000];

async function read(path: string, passes: number) {
  const table = await data.TableDataset.open(path);
  const start = performance.now();
  let sum = 0;
  const loader = new data.DataLoader(table, { batchSize: 256, shuffle: true });
  for (let pass = 0; pass < passes; pass++) for await (const { id } of loader) sum += id!.sum().item();
  const seconds = (performance.now() - start) / 1000;
  if (sum !== (passes * table.length * (table.length - 1)) / 2)
    throw new Error("Not every row came exactly once.");
  return { rowsPerSecond: table.length / seconds, peakMib: process.resourceUsage().maxRSS / 1024 };
}

export default async function benchTable(): Promise<void> {
  const python = process.env.TORCH_DISTRIBUTOR_TEST_RAY_PYTHON; // which has pyarrow
  if (!python) throw new Error("This benchmark needs pyarrow. Run it with `npm run bench`.");
  using folder = scratchFolder();
  const writer = fileURLToPath(new URL("table/write.py", import.meta.url));
  execFileSync(python, [writer, folder.path, ...[pieceRows, smallRows, 10 * smallRows].map(String)]);

  console.log(`One shuffled pass over ${smallRows} rows and over ten times as many, each in a new process`);
  const table: Record<string, object> = {};
  for (const format of ["parquet", "feather"]) {
    const measure = (rows: number, passes = 1) =>
      new TorchDistributor().run(read, join(folder.path, `${rows}.${format}`), passes);
    const [small, repeated] = [await measure(smallRows), await measure(smallRows, 10)];
    const large = await measure(10 * smallRows);
    table[format] = {
      "peak MiB": Math.round(small.peakMib),
      "in ten passes": Math.round(repeated.peakMib),
      "of 10× the rows": Math.round(large.peakMib),
      "rows a second": Math.round(large.rowsPerSecond),
    };
  }
  console.table(table);
}
