import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";
import { tensor } from "../from-js.js";
import { empty, multinomial, randint } from "../generated/functions.js";
import { Generator } from "../random.js";
import { flag, integer, optional, optionalGenerator, type Options, readSettings } from "../settings.js";
import { isTensor, type Tensor } from "../tensor.js";
import { permutation, toIndices } from "./permutation.js";
import { orderByPiece, piecesOf } from "./pieces.js";

export interface Sized {
  readonly length: number;
}

/** The indices of one epoch. An array of them will do. */
export interface Sampler extends Iterable<number>, Sized {}

export function lengthOf(dataset: Sized): number {
  const length = (dataset as Sized | undefined)?.length;
  if (Number.isSafeInteger(length) && length! >= 0) return length!;
  throw invalidArgument("the data set", "something with a length, such as a TensorDataset", dataset);
}

/** Draws a seed from `generator`, or from the global one. */
export function drawSeed(generator: Generator | null): bigint {
  return empty([], { dtype: "int64" }).random_({ generator }).toTypedArray<BigInt64Array>()[0]!;
}

export class SequentialSampler implements Sampler {
  constructor(readonly dataset: Sized) {
    lengthOf(dataset);
  }

  get length(): number {
    return this.dataset.length;
  }

  *[Symbol.iterator](): IterableIterator<number> {
    for (let index = 0; index < this.length; index++) yield index;
  }
}

const random = {
  replacement: flag(false),
  numSamples: optional<number>(integer(1, 1).check),
  generator: optionalGenerator,
};

export class RandomSampler implements Sampler {
  readonly replacement: boolean;
  readonly numSamples: number | null;
  readonly generator: Generator | null;

  constructor(
    readonly dataset: Sized,
    options?: Options<typeof random>,
  ) {
    lengthOf(dataset);
    const values = readSettings("RandomSampler", random, [options]);
    this.replacement = values.replacement;
    this.numSamples = values.numSamples;
    this.generator = values.generator;
  }

  get length(): number {
    return this.numSamples ?? this.dataset.length;
  }

  *[Symbol.iterator](): IterableIterator<number> {
    const total = this.dataset.length;
    if (total === 0) return;
    const generator = this.generator ?? new Generator().manualSeed(drawSeed(null));
    if (this.replacement) return yield* toIndices(randint(total, [this.length], { generator }));
    const pieces = piecesOf(this.dataset);
    if (pieces) {
      for (let left = this.length; left > 0; left -= total)
        yield* orderByPiece(pieces, generator, 0, Math.min(left, total));
      return;
    }
    // Like PyTorch, draw one last permutation even if none of it is needed: the next epoch then matches too.
    for (let left = this.length; left >= 0; left -= total)
      yield* permutation(total, generator).subarray(0, left);
  }
}

const weighted = { replacement: flag(true), generator: optionalGenerator };

/** Draws each index with a chance in proportion to its weight. */
export class WeightedRandomSampler implements Sampler {
  readonly weights: Tensor;
  readonly replacement: boolean;
  readonly generator: Generator | null;

  constructor(
    weights: Tensor | readonly number[],
    readonly length: number,
    options?: Options<typeof weighted>,
  ) {
    checkInteger("the number of samples", length, 1);
    const values = readSettings("WeightedRandomSampler", weighted, [options]);
    this.weights = isTensor(weights) ? weights.double() : tensor(weights, { dtype: "float64" });
    if (this.weights.ndim !== 1) throw invalidArgument("the weights' shape", "flat", this.weights.shape);
    this.replacement = values.replacement;
    this.generator = values.generator;
  }

  [Symbol.iterator](): IterableIterator<number> {
    const { weights, length, replacement, generator } = this;
    return toIndices(multinomial(weights, length, replacement, { generator })).values();
  }
}
