import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import type { Generator } from "../random.js";
import { flag, integer, optional, optionalGenerator, type Options, readSettings } from "../settings.js";
import { type Collated, defaultCollate } from "./collate.js";
import type { Dataset } from "./datasets.js";
import { drawSeed, RandomSampler, type Sampler, SequentialSampler } from "./samplers.js";

const settings = {
  batchSize: integer(1, 1),
  shuffle: flag(false),
  sampler: optional<Sampler>((name, value) => {
    if (!(Symbol.iterator in Object(value))) throw invalidArgument(name, "an iterable of indices", value);
  }),
  collateFn: optional<unknown>((name, value) => checkType(name, value, "function")),
  dropLast: flag(false),
  generator: optionalGenerator,
};

export type LoaderOptions<Sample, Batch> = Omit<Options<typeof settings>, "collateFn"> & {
  collateFn?: (samples: Sample[]) => Batch;
};

/** A data set whose type says what its `getBatch` gives. */
type BatchedDataset<Sample, Batch> = Dataset<Sample, Batch> & (unknown extends Batch ? never : unknown);

/** Goes through a data set in batches. With the same seed, it shuffles as PyTorch's does. */
export class DataLoader<Sample, Batch = Collated<Sample>> implements Iterable<Batch> {
  readonly batchSize: number;
  readonly sampler: Sampler;
  readonly dropLast: boolean;
  readonly collateFn: ((samples: Sample[]) => Batch) | undefined;
  readonly generator: Generator | null;

  /** Without a `collateFn`, a batch is whatever the data set's `getBatch` gives, such as a promise. */
  constructor(
    dataset: BatchedDataset<Sample, Batch>,
    options?: Options<typeof settings> & { collateFn?: null },
  );
  constructor(dataset: Dataset<Sample>, options?: LoaderOptions<Sample, Batch>);
  constructor(
    readonly dataset: Dataset<Sample>,
    options?: Options<typeof settings>,
  ) {
    if (typeof dataset?.at !== "function") {
      throw invalidArgument(
        "the data set",
        "something with length and at(), such as a TensorDataset",
        dataset,
      );
    }
    const { batchSize, shuffle, sampler, collateFn, dropLast, generator } = readSettings(
      "DataLoader",
      settings,
      [options],
    );
    if (shuffle && sampler) throw new TypeError("A sampler sets the order itself. Leave out shuffle.");
    this.batchSize = batchSize;
    this.sampler =
      sampler ?? (shuffle ? new RandomSampler(dataset, { generator }) : new SequentialSampler(dataset));
    this.dropLast = dropLast;
    this.collateFn = (collateFn ?? undefined) as LoaderOptions<Sample, Batch>["collateFn"];
    this.generator = generator;
  }

  /** The number of batches in an epoch. */
  get length(): number {
    return (this.dropLast ? Math.floor : Math.ceil)(this.sampler.length / this.batchSize);
  }

  *[Symbol.iterator](): IterableIterator<Batch> {
    // PyTorch draws a seed for its workers here. Drawing it too keeps later random numbers the same as Python's.
    drawSeed(this.generator);
    let indices: number[] = [];
    for (const index of this.sampler) {
      if (indices.push(index) < this.batchSize) continue;
      yield this.load(indices);
      indices = [];
    }
    if (indices.length > 0 && !this.dropLast) yield this.load(indices);
  }

  private load(indices: number[]): Batch {
    const { dataset, collateFn } = this;
    if (!collateFn && dataset.getBatch) return dataset.getBatch(indices) as Batch;
    const samples = indices.map((index) => dataset.at(index) as Sample);
    return collateFn ? collateFn(samples) : (defaultCollate(samples) as Batch);
  }
}
