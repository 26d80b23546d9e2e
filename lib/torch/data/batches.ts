// Making batches, whichever thread does it.

import { types } from "node:util";
import { defaultCollate } from "./collate.js";
import type { Dataset, IterableDataset } from "./datasets.js";
import { seedLaterDraws } from "./draws.js";

/** The part of a loader that its workers get a copy of. */
export interface BatchSource {
  dataset: Dataset | IterableDataset;
  batchSize: number;
  dropLast: boolean;
  collateFn: ((samples: never[]) => unknown) | undefined;
}

export function isIndexed(dataset: unknown): dataset is Dataset {
  return typeof (dataset as Dataset | undefined)?.at === "function";
}

export function collateWith({ collateFn }: BatchSource, samples: unknown[]): unknown {
  return collateFn ? collateFn(samples as never[]) : defaultCollate(samples);
}

export function* groupsOf<Item>(
  items: Iterable<Item>,
  { batchSize, dropLast }: BatchSource,
): IterableIterator<Item[]> {
  let group: Item[] = [];
  for (const item of items) {
    if (group.push(item) < batchSize) continue;
    yield group;
    group = [];
  }
  if (group.length > 0 && !dropLast) yield group;
}

const directly = (call: () => unknown) => call();

/** `run` makes each call into the user's code. */
export function loadBatch(source: BatchSource, indices: number[], run = directly): unknown {
  const dataset = source.dataset as Dataset;
  if (!source.collateFn && dataset.getBatch) return run(() => dataset.getBatch!(indices));
  const samples = indices.map((index) => run(() => dataset.at(index)));
  return run(() => collateWith(source, samples));
}

/** Leaves the seeds just above the epoch's to its workers. */
const FIRST_CALL_SEED = 2 ** 16;

/** Batch `number` of the epoch with this `seed`. Its samples load at the same time. */
export async function loadSeededBatch(
  source: BatchSource,
  indices: number[],
  seed: bigint,
  number: number,
): Promise<unknown> {
  let next = seed + BigInt(FIRST_CALL_SEED + number * (source.batchSize + 1));
  return await loadBatch(source, indices, (call) => {
    const result = seedLaterDraws(next++, call);
    // A collateFn that awaits its samples in turn leaves the later ones' failures unhandled.
    if (types.isPromise(result)) result.catch(() => {});
    return result;
  });
}

/** The batches of an iterable data set. */
export async function* streamBatches(source: BatchSource): AsyncGenerator<unknown, void> {
  let samples: unknown[] = [];
  for await (const sample of source.dataset as IterableDataset) {
    if (samples.push(sample) < source.batchSize) continue;
    yield collateWith(source, samples);
    samples = [];
  }
  if (samples.length > 0 && !source.dropLast) yield collateWith(source, samples);
}
