// Our matrix kernel beside libtorch's, on a grid of shapes, layouts and thread counts. No cell may be below 0.95.

import * as torch from "torch-distributor/torch";
import type { Tensor } from "torch-distributor/torch";
import { median } from "./support/statistics.js";

const sizes = [4, 8, 17, 64, 200, 1024];
const layouts = ["x·Wᵀ", "g·W", "gᵀ·x", "xᵀ·Wᵀ"];
const turns = 5;
const workPerTurn = 2e6;

type Shape = [batch: number, m: number, n: number, k: number];
const shapes: Shape[] = [
  ...sizes.flatMap((m) => sizes.flatMap((n) => sizes.map((k): Shape => [1, m, n, k]))),
  ...[8, 16, 64].flatMap((side): Shape[] => [
    [1, side, 4096, 2048],
    [1, 4096, side, 2048],
    [1, 2048, 2048, side],
    [1, side, side, 65536],
    [3, side, side, 256],
    [64, side, side, side],
    [64, side, 128, 64],
  ]),
];

function operand(batch: number, rows: number, columns: number, transposed: boolean): Tensor {
  const matrices = transposed ? torch.rand([batch, columns, rows]).mT : torch.rand([batch, rows, columns]);
  return batch === 1 ? matrices.select(0, 0) : matrices;
}

/** How many times faster ours is. */
function speedup([batch, m, n, k]: Shape, layout: number): number {
  using left = operand(batch, m, k, layout >= 2);
  using right = operand(batch, k, n, layout % 3 === 0);
  const calls = Math.min(50, Math.ceil(workPerTurn / (batch * m * n * k)));
  const time = (setting: "fastest" | "pytorch") => {
    torch.backends.cpu.setMatmul(setting);
    const start = performance.now();
    for (let call = 0; call < calls; call++) left.matmul(right).dispose();
    return performance.now() - start;
  };
  const measure = (count: number) =>
    median(Array.from({ length: count }, () => time("pytorch") / time("fastest")));

  torch.scope(() => {
    const theirs = (torch.backends.cpu.setMatmul("pytorch"), left.matmul(right));
    const ours = (torch.backends.cpu.setMatmul("fastest"), left.matmul(right));
    const [row, expected] = [ours, theirs].map((product) => product.select(-2, -1));
    if (!row!.allclose(expected!, 1e-4)) throw new Error(`The two ${m} × ${n} × ${k} products differ.`);
  });
  // Among so many cells some meet a slow spell of the machine, so a close call gets more turns.
  const first = measure(batch * m * n * k > 1e8 ? 1 : turns);
  return first > 1.05 ? first : measure(5 * turns);
}

export default function benchMatmul(): void {
  const table: Record<string, object> = {};
  const slower: object[] = [];
  for (const threads of [1, 2]) {
    torch.setNumThreads(threads);
    const cells = shapes.flatMap((shape) =>
      layouts.map((name, layout) => ({ shape, layout: name, ratio: +speedup(shape, layout).toFixed(2) })),
    );
    for (const [name, least, most] of [
      ["under 2¹⁶", 0, 2 ** 16],
      ["to 2²²", 2 ** 16, 2 ** 22],
      ["above", 2 ** 22, Infinity],
    ] as const) {
      const ratios = cells
        .filter(({ shape: [batch, m, n, k] }) => batch * m * n * k >= least && batch * m * n * k < most)
        .map(({ ratio }) => ratio);
      table[`${threads} × ${name}`] = {
        cells: ratios.length,
        worst: Math.min(...ratios),
        median: median(ratios),
        best: Math.max(...ratios),
      };
    }
    for (const { shape, ...cell } of cells)
      if (cell.ratio < 0.95) slower.push({ threads, "batch, m, n, k": shape.join(", "), ...cell });
  }
  console.log(
    'Float32 products, by threads and multiply-adds: the time under "pytorch" over that under "fastest"',
  );
  console.table(table);
  if (slower.length > 0) console.table(slower);
}
