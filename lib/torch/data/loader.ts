import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import { checkFunction, integerFrom } from "../../support/validation/checks.js";
import { warnOnce } from "../../support/validation/warnings.js";
import type { Generator } from "../random.js";
import { flag, integer, optional, optionalGenerator, type Options, readSettings } from "../settings.js";
import { isTensor } from "../tensor.js";
import { collateWith, groupsOf, isIndexed, loadBatch } from "./batches.js";
import type { Collated } from "./collate.js";
import type { Dataset, IterableDataset } from "./datasets.js";
import { type Epoch, epochInThisThread } from "./epoch.js";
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
  numWorkers: { fallback: 0, check: integerFrom(0, 256) },
  prefetchFactor: optional<number>(integerFrom(1, 1024)),
  persistentWorkers: flag(false),
  workerInitFn: optional<(id: number) => unknown>(checkFunction),
};

export type LoaderOptions<Sample, Batch> = Omit<Options<typeof settings>, "collateFn"> & {
  collateFn?: (samples: Sample[]) => Batch;
};

/** A data set whose type says what its `getBatch` gives. */
type BatchedDataset<Sample, Batch> = Dataset<Sample, Batch> & (unknown extends Batch ? never : unknown);

function isIterable(value: unknown): boolean {
  return !isTensor(value) && (Symbol.iterator in Object(value) || Symbol.asyncIterator in Object(value));
}

/** The iterable data sets that a loader has begun. */
const begun = new WeakSet<object>();

/** A generator or a stream gives nothing the second time, so every epoch but the first would silently be empty. */
function warnIfUsedUp(dataset: object): void {
  if (!("next" in dataset || "pipe" in dataset || "getReader" in dataset)) return;
  if (begun.has(dataset)) {
    warnOnce(
      "A generator or a stream can be read only once, so this epoch does not start from its beginning. " +
        "Give the DataLoader an object that makes a new one each time: { [Symbol.asyncIterator]: generatorFunction }.",
    );
  }
  begun.add(dataset);
}

/**
 * Goes through a data set in batches. With the same seed, it shuffles as PyTorch's does. Use `for await` if the data
 * set is async, or with `numWorkers`, whose workers are threads.
 *
 * @param dataset Anything with `length` and `at(index)`, such as an array, or any iterable or async iterable.
 * @param options `batchSize`, `shuffle` or `sampler`, `dropLast`, `collateFn`, `numWorkers` and more, as in PyTorch.
 *
 * @example
 * const loader = new data.DataLoader(dataset, { batchSize: 64, shuffle: true });
 * for (const [images, labels] of loader) nn.functional.crossEntropy(model.forward(images), labels).backward();
 */
export class DataLoader<Sample, Batch = Collated<Sample>, Source = Dataset<Sample>>
  implements Iterable<Batch>, AsyncIterable<Awaited<Batch>>
{
  readonly dataset: Source;
  readonly batchSize: number;
  /** Empty for an iterable data set. */
  readonly sampler: Sampler;
  readonly dropLast: boolean;
  readonly collateFn: ((samples: Sample[]) => Batch) | undefined;
  readonly generator: Generator | null;
  readonly numWorkers: number;
  /** How many batches each worker loads ahead. Without workers, how many this thread does. */
  readonly prefetchFactor: number | null;
  readonly persistentWorkers: boolean;
  readonly workerInitFn: ((id: number) => unknown) | null;

  /** Without a `collateFn`, a batch is whatever the data set's `getBatch` gives, such as a promise. */
  constructor(
    dataset: BatchedDataset<Sample, Batch>,
    options?: Options<typeof settings> & { collateFn?: null },
  );
  constructor(dataset: Dataset<Sample>, options?: LoaderOptions<Sample, Batch>);
  constructor(dataset: Source & IterableDataset<Sample>, options?: LoaderOptions<Sample, Batch>);
  constructor(dataset: Dataset<Sample> | IterableDataset<Sample>, options?: Options<typeof settings>) {
    if (!isIndexed(dataset) && !isIterable(dataset)) {
      throw invalidArgument(
        "the data set",
        "something with length and at(), such as a TensorDataset, or an iterable of samples",
        dataset,
      );
    }
    const values = readSettings("DataLoader", settings, [options]);
    const { shuffle, sampler, generator, numWorkers } = values;
    if (shuffle && sampler) throw new TypeError("A sampler sets the order itself. Leave out shuffle.");
    if (isIndexed(dataset)) {
      this.sampler =
        sampler ?? (shuffle ? new RandomSampler(dataset, { generator }) : new SequentialSampler(dataset));
    } else if (shuffle || sampler) {
      throw new TypeError(
        "An iterable data set sets the order itself. Leave out shuffle and sampler, or give it length and at().",
      );
    } else this.sampler = [];
    this.dataset = dataset as Source;
    this.batchSize = values.batchSize;
    this.dropLast = values.dropLast;
    this.collateFn = (values.collateFn ?? undefined) as LoaderOptions<Sample, Batch>["collateFn"];
    this.generator = generator;
    this.numWorkers = numWorkers;
    this.prefetchFactor = values.prefetchFactor ?? (numWorkers > 0 ? 2 : null);
    this.persistentWorkers = values.persistentWorkers;
    this.workerInitFn = values.workerInitFn;
  }

  /** The number of batches in an epoch. For an iterable data set, it follows from the `length` that it states. */
  get length(): number {
    const { dataset } = this;
    const { length } = isIndexed(dataset) ? this.sampler : (dataset as { length?: number });
    if (length === undefined && !isIndexed(dataset))
      throw new TypeError("This DataLoader has no length, since its iterable data set has none.");
    return (this.dropLast ? Math.floor : Math.ceil)(length! / this.batchSize);
  }

  *[Symbol.iterator](): IterableIterator<Batch> {
    const { dataset, prefetchFactor } = this;
    if (prefetchFactor !== null || !(isIndexed(dataset) || Symbol.iterator in Object(dataset))) {
      throw new TypeError(
        "A DataLoader with numWorkers, prefetchFactor or an async iterable gives its batches asynchronously. " +
          "Write `for await (const batch of loader)`.",
      );
    }
    const { source, sampler } = beginEpoch(this);
    if (isIndexed(dataset)) {
      for (const indices of groupsOf(sampler, source)) yield loadBatch(source, indices) as Batch;
    } else {
      for (const samples of groupsOf(dataset as Iterable<Sample>, source))
        yield collateWith(source, samples) as Batch;
    }
  }

  async *[Symbol.asyncIterator](): AsyncIterableIterator<Awaited<Batch>> {
    const epoch = beginEpoch(this);
    const batches =
      this.numWorkers === 0
        ? epochInThisThread(epoch)
        : (await import("./workers/epoch.js")).epochInWorkers(this, epoch);
    yield* batches as AsyncGenerator<Awaited<Batch>, void>;
  }
}

function beginEpoch<Sample, Batch, Source>(loader: DataLoader<Sample, Batch, Source>): Epoch {
  const { batchSize, dropLast, collateFn, sampler, prefetchFactor, numWorkers } = loader;
  const dataset = loader.dataset as Dataset | IterableDataset;
  if (!isIndexed(dataset)) warnIfUsedUp(dataset);
  return {
    source: { dataset, batchSize, dropLast, collateFn },
    sampler,
    // PyTorch draws this seed even without workers. Drawing it too keeps later random numbers the same as Python's.
    seed: drawSeed(loader.generator),
    ahead: (prefetchFactor ?? 0) * Math.max(numWorkers, 1),
  };
}
