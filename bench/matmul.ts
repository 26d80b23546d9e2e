// Our matrix kernel beside libtorch's, on a grid of shapes, layouts and thread counts. No cell may be below 0.95.

import * as torch from "torch-distributor/torch";
import type { Tensor } from "torch-distributor/torch";
import { speedup, summary, under } from "./support/settings.js";

const sizes = [4, 8, 16, 17, 64, 200, 1024];
const layouts = ["x·Wᵀ", "g·W", "gᵀ·x", "xᵀ·Wᵀ"];

type Shape = [batch: number, m: number, n: number, k: number];
const shapes: Shape[] = [
  ...[16, 200, 4096].flatMap((m) => [9, 12].map((n): Shape => [1, m, n, 2048])),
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

function measure([batch, m, n, k]: Shape, layout: number): number {
  using left = operand(batch, m, k, layout >= 2);
  using right = operand(batch, k, n, layout % 3 === 0);
  torch.scope(() => {
    const lastRow = () => left.matmul(right).select(-2, -1);
    if (!under("fastest", lastRow).allclose(under("pytorch", lastRow), 1e-4)) {
      throw new Error(`The two ${m} × ${n} × ${k} products differ.`);
    }
  });
  return speedup(() => left.matmul(right).dispose(), batch * m * n * k);
}

export default function benchMatmul(): void {
  const table: Record<string, object> = {};
  const slower: object[] = [];
  for (const threads of [1, 2]) {
    torch.setNumThreads(threads);
    const cells = shapes.flatMap((shape) =>
      layouts.map((name, layout) => ({ shape, layout: name, ratio: measure(shape, layout) })),
    );
    for (const [name, least, most] of [
      ["under 2¹⁶", 0, 2 ** 16],
      ["to 2²²", 2 ** 16, 2 ** 22],
      ["above", 2 ** 22, Infinity],
    ] as const) {
      const ratios = cells
        .filter(({ shape: [batch, m, n, k] }) => batch * m * n * k >= least && batch * m * n * k < most)
        .map(({ ratio }) => ratio);
      table[`${threads} × ${name}`] = summary(ratios);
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
