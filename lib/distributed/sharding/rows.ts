// A tensor is shared out along its first dimension. Every rank gets as many rows as the first, until none are left.

/** A tensor of no dimensions counts as one row. */
export const withRowDimension = (shape: readonly number[]): number[] =>
  shape.length === 0 ? [1] : [...shape];

export function rowsOfRank(shape: readonly number[], rank: number, worldSize: number) {
  const total = shape[0] ?? 1;
  const perRank = Math.ceil(total / worldSize);
  const start = Math.min(rank * perRank, total);
  return { total, perRank, start, count: Math.min(perRank, total - start) };
}
