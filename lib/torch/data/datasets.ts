import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";
import { tensor } from "../from-js.js";
import { optionalGenerator, type Options, readSettings } from "../settings.js";
import { checkTensor, type Tensor } from "../tensor.js";
import { permutation } from "./permutation.js";
import { PIECES, type Pieces, piecesOf, piecesOfAll, piecesOfSubset } from "./pieces.js";
import { lengthOf } from "./samplers.js";

/** Anything with a length whose samples can be read by index. An array is one. */
export interface Dataset<Sample = unknown, Batch = unknown> {
  readonly length: number;
  at(index: number): Sample | undefined;
  /** A whole batch at once. A loader prefers this to joining the samples one by one. */
  getBatch?(indices: readonly number[]): Batch;
}

/** Samples that can only be read in turn, such as the lines of a stream. */
export type IterableDataset<Sample = unknown> = Iterable<Sample> | AsyncIterable<Sample>;

export function positionOf(index: number, length: number): number {
  checkInteger("the index", index, -length, length - 1);
  return index < 0 ? index + length : index;
}

/** Sample `i` is row `i` of each tensor. */
export class TensorDataset<Tensors extends Tensor[] = Tensor[]> implements Dataset<Tensors, Tensors> {
  readonly tensors: Tensors;
  readonly length: number;

  constructor(...tensors: Tensors) {
    for (const column of tensors) checkTensor("each argument of TensorDataset", column);
    const lengths = tensors.map(({ shape }) => shape[0]);
    if (lengths[0] === undefined || new Set(lengths).size > 1) {
      throw invalidArgument("the tensors' numbers of rows", "the same", lengths, RangeError);
    }
    this.tensors = tensors;
    this.length = lengths[0];
  }

  at(index: number): Tensors {
    const row = positionOf(index, this.length);
    return this.tensors.map((column) => column.select(0, row)) as Tensors;
  }

  getBatch(indices: readonly number[]): Tensors {
    const rows = tensor(BigInt64Array.from(indices, (index) => BigInt(positionOf(index, this.length))));
    return this.tensors.map((column) =>
      column.indexSelect(0, column.isCuda ? rows.to(column.device) : rows),
    ) as Tensors;
  }
}

export class Subset<Sample, Batch = unknown> implements Dataset<Sample, Batch> {
  constructor(
    readonly dataset: Dataset<Sample, Batch>,
    readonly indices: readonly number[],
  ) {
    const length = lengthOf(dataset);
    for (const index of indices) positionOf(index, length);
  }

  get length(): number {
    return this.indices.length;
  }

  at(index: number): Sample | undefined {
    return this.dataset.at(this.outer(index));
  }

  /** Undefined unless the underlying data set has a `getBatch`. */
  get getBatch(): Dataset<Sample, Batch>["getBatch"] {
    const { dataset } = this;
    return dataset.getBatch && ((indices) => dataset.getBatch!(indices.map((index) => this.outer(index))));
  }

  [PIECES](): Pieces | undefined {
    const pieces = piecesOf(this.dataset);
    return pieces && piecesOfSubset(pieces, this.indices);
  }

  private outer(index: number): number {
    return this.indices[positionOf(index, this.length)]!;
  }
}

export class ConcatDataset<Sample> implements Dataset<Sample> {
  readonly datasets: Dataset<Sample>[];
  readonly length: number;

  constructor(datasets: Iterable<Dataset<Sample>>) {
    this.datasets = [...datasets];
    this.length = this.datasets.reduce((total, dataset) => total + lengthOf(dataset), 0);
  }

  at(index: number): Sample | undefined {
    let position = positionOf(index, this.length);
    for (const dataset of this.datasets) {
      if (position < dataset.length) return dataset.at(position);
      position -= dataset.length;
    }
    return undefined;
  }

  [PIECES](): Pieces | undefined {
    return piecesOfAll(this.datasets);
  }
}

const splitSettings = { generator: optionalGenerator };

/** The counts that fractions of `total` stand for. What rounding leaves over goes to the first ones. */
function countsOf(fractions: readonly number[], total: number): number[] {
  const counts = fractions.map((fraction) => Math.floor(total * fraction));
  const left = total - counts.reduce((sum, count) => sum + count, 0);
  return counts.map((count, index) => count + Math.ceil(Math.max(left - index, 0) / counts.length));
}

/** Splits the samples into subsets at random. `lengths` holds their sizes, or fractions that add up to 1. */
export function randomSplit<Sample, Batch, const Lengths extends readonly number[]>(
  dataset: Dataset<Sample, Batch>,
  lengths: Lengths,
  options?: Options<typeof splitSettings>,
): { [Part in keyof Lengths]: Subset<Sample, Batch> } {
  const { generator } = readSettings("randomSplit()", splitSettings, [options]);
  const total = lengthOf(dataset);
  const sum = lengths.reduce((a, b) => a + b, 0);
  const counts = Math.abs(sum - 1) < 1e-9 ? countsOf(lengths, total) : lengths;
  if (
    !counts.every((count) => Number.isInteger(count) && count >= 0) ||
    (counts === lengths && sum !== total)
  ) {
    throw invalidArgument(
      "lengths",
      `counts that add up to ${total}, or fractions of 1`,
      lengths,
      RangeError,
    );
  }
  const order = permutation(total, generator);
  let end = 0;
  const hasPieces = piecesOf(dataset) !== undefined;
  const parts = counts.map((count) => {
    const indices = order.subarray(end, (end += count));
    // In order, a pass over the part reads each piece once.
    return new Subset(dataset, [...(hasPieces ? indices.sort() : indices)]);
  });
  return parts as { [Part in keyof Lengths]: Subset<Sample, Batch> };
}
