// Orders for data sets that are read a piece at a time, such as a table's row groups. A plain shuffle would read a
// whole piece for each sample.

import type { Generator } from "../random.js";
import { permutation } from "./permutation.js";

export interface Pieces {
  /** How many samples each piece has. */
  readonly lengths: readonly number[];
  /** How many pieces the data set keeps in memory at once. */
  readonly held: number;
  /** The indices, piece after piece. Without it, they are 0, 1, 2 and so on. */
  readonly indices?: ArrayLike<number>;
}

export const PIECES = Symbol.for("torch-distributor.pieces");

export function piecesOf(dataset: object): Pieces | undefined {
  return (dataset as { [PIECES]?: () => Pieces | undefined })[PIECES]?.();
}

/** Where each piece starts, and last where they end. */
export function startsOf(lengths: readonly number[]): number[] {
  let end = 0;
  return [0, ...lengths.map((length) => (end += length))];
}

export function pieceAt(starts: readonly number[], position: number): number {
  let [low, high] = [0, starts.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (starts[middle]! <= position) low = middle;
    else high = middle;
  }
  return low;
}

/** The pieces of the data set that has these `chosen` indices of another. */
export function piecesOfSubset({ lengths, held, indices }: Pieces, chosen: readonly number[]): Pieces {
  const starts = startsOf(lengths);
  const total = starts.at(-1)!;
  const positions = indices && new Float64Array(total);
  if (positions)
    for (let position = 0; position < total; position++) positions[indices[position]!] = position;
  const members = lengths.map((): number[] => []);
  chosen.forEach((given, index) => {
    const outer = given < 0 ? given + total : given;
    members[pieceAt(starts, positions ? positions[outer]! : outer)]!.push(index);
  });
  return { lengths: members.map(({ length }) => length), held, indices: members.flat() };
}

/** The pieces of data sets that are joined end to end, if any has some. Each of the others counts as one. */
export function piecesOfAll(datasets: readonly { length: number }[]): Pieces | undefined {
  const all = datasets.map(piecesOf);
  if (!all.some(Boolean)) return undefined;
  const starts = startsOf(datasets.map(({ length }) => length));
  const indicesOf = (pieces: Pieces | undefined, member: number) =>
    Array.from(
      { length: datasets[member]!.length },
      (_, at) => starts[member]! + (pieces?.indices?.[at] ?? at),
    );
  return {
    lengths: all.flatMap((pieces, member) => pieces?.lengths ?? datasets[member]!.length),
    held: Math.min(...all.map((pieces) => pieces?.held ?? Infinity)),
    indices: all.some((pieces) => pieces?.indices) ? all.flatMap(indicesOf) : undefined,
  };
}

interface Span {
  start: number;
  length: number;
}

/** The part of `spans`, laid end to end and repeated as needed, that has `count` positions from `first` on. */
function* cut(spans: Span[], first: number, count: number): IterableIterator<Span> {
  for (let at = 0, skip = first, left = count; left > 0; at = (at + 1) % spans.length) {
    const { start, length } = spans[at]!;
    const taken = Math.min(length - skip, left);
    if (taken > 0) yield { start: start + skip, length: taken };
    left -= Math.max(taken, 0);
    skip = Math.max(skip - length, 0);
  }
}

/**
 * `count` indices from `first` on, in an order that reads each piece once. With a generator, the pieces come in random
 * order, and the samples of as many as are held at once are mixed. Ranks with equal generators get disjoint shares.
 */
export function* orderByPiece(
  { lengths, held, indices }: Pieces,
  generator: Generator | null,
  first: number,
  count: number,
): IterableIterator<number> {
  const starts = startsOf(lengths);
  const order = generator ? permutation(lengths.length, generator) : lengths.keys();
  const spans = Array.from(order, (piece) => ({ start: starts[piece]!, length: lengths[piece]! }));
  const share = [...cut(spans, first, count)];
  for (let at = 0; at < share.length; at += held) {
    const mixed = share.slice(at, at + held);
    const offsets = startsOf(mixed.map(({ length }) => length));
    const total = offsets.at(-1)!;
    const shuffled = generator && permutation(total, generator);
    for (let turn = 0; turn < total; turn++) {
      const offset = shuffled ? shuffled[turn]! : turn;
      const span = pieceAt(offsets, offset);
      const position = mixed[span]!.start + offset - offsets[span]!;
      yield indices ? indices[position]! : position;
    }
  }
}
