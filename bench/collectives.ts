// All-reduce on our backends, beside Python's torch.distributed and Open MPI. BENCH_CHART names an SVG to write.

import { writeFileSync } from "node:fs";
import { defaultSizes, formatSize, parseSizes } from "#lib/cli/bench/sizes.js";
import { chart } from "./collectives/chart.js";
import { type Contender, openMpi, ours, python } from "./collectives/contenders.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const rounds = Number(process.env.BENCH_ROUNDS ?? 5);
const sizes = parseSizes(defaultSizes);
const labels = sizes.map(formatSize);

/** The contenders take turns, so that a slow spell of the machine hits them all. */
function race<Name extends string>(
  ranks: number,
  contenders: Record<Name, Contender>,
): Record<Name, number[]> {
  const entries = Object.entries<Contender>(contenders);
  const results = Array.from({ length: rounds }, () =>
    entries.map(([, contender]) => contender(ranks, sizes)),
  );
  const medians = entries.map(([name], index) => [
    name,
    sizes.map((_, at) => median(results.map((round) => round[index]![at]!))),
  ]);
  return Object.fromEntries(medians) as Record<Name, number[]>;
}

const ratios = (a: number[], b: number[]) => a.map((value, index) => value / b[index]!);

function print(title: string, rows: Record<string, number[]>): void {
  const cells = (values: number[]) =>
    values.map((value, index) => [labels[index], Number(value.toPrecision(3))]);
  console.log(title);
  console.table(
    Object.fromEntries(Object.entries(rows).map(([name, row]) => [name, Object.fromEntries(cells(row))])),
  );
}

export default async function benchCollectives(): Promise<void> {
  using scratch = scratchFolder();
  const shm = ours("--backend=shm");
  const two = race(2, {
    shm,
    "Open MPI": openMpi(scratch.path),
    "shm, awaited": ours("--backend=shm", "--awaited"),
    gloo: ours("--backend=gloo"),
    Python: python,
  });
  print(`float32 all-reduce on 2 ranks: median µs of ${rounds} rounds, in turns`, two);
  print("Ratios of those", {
    "shm / Open MPI": ratios(two.shm, two["Open MPI"]),
    "Python / shm": ratios(two.Python, two.shm),
    "Python / shm, awaited": ratios(two.Python, two["shm, awaited"]),
    "gloo / shm": ratios(two.gloo, two.shm),
    "gloo / Python": ratios(two.gloo, two.Python),
  });
  const four = race(4, { shm, Python: python });
  print("On 4 ranks", { ...four, "Python / shm": ratios(four.Python, four.shm) });

  if (process.env.BENCH_CHART) {
    const series = {
      "shm (ours)": two.shm,
      "Open MPI, from C": two["Open MPI"],
      "gloo (ours)": two.gloo,
      "Python, Gloo": two.Python,
    };
    writeFileSync(
      process.env.BENCH_CHART,
      chart("One float32 all-reduce on 2 ranks (lower is better)", sizes, labels, series),
    );
  }
}
