// One pass of `for await` over a loader without workers.

import { type BatchSource, groupsOf, isIndexed, loadSeededBatch, streamBatches } from "./batches.js";
import { redirectDraws, seedAllDraws } from "./draws.js";
import { prefetch } from "./prefetch.js";

export interface Epoch {
  source: BatchSource;
  sampler: Iterable<number>;
  seed: bigint;
  /** How many batches are requested beyond the one that the loop waits for. */
  ahead: number;
}

async function* indexedEpoch({ source, sampler, seed, ahead }: Epoch): AsyncGenerator<unknown, void> {
  using _ = redirectDraws();
  const groups = groupsOf(sampler, source);
  const loading = new Set<Promise<unknown>>();
  let number = 0;
  try {
    yield* prefetch(async () => {
      const group = groups.next();
      if (group.done) return group;
      const batch = loadSeededBatch(source, group.value, seed, number++);
      loading.add(batch);
      return { value: await batch.finally(() => loading.delete(batch)) };
    }, ahead);
  } finally {
    groups.return!();
    // What still loads would otherwise go on to draw from the global generator.
    await waitBriefly(Promise.allSettled(loading));
  }
}

/** How long a loop that ends early waits for a data set to finish its batch and clean up. */
export const STOP_TIMEOUT_MS = 2000;

/** What a data set is waiting for may never come. */
async function waitBriefly(closing: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise((resolve) => (timer = setTimeout(resolve, STOP_TIMEOUT_MS)));
  await Promise.race([closing, timeout]).finally(() => clearTimeout(timer));
}

async function* prefetchedStream({ source, seed, ahead }: Epoch): AsyncGenerator<unknown, void> {
  using _ = redirectDraws();
  const batches = streamBatches(source);
  const run = seedAllDraws(seed);
  try {
    yield* prefetch(() => run(() => batches.next()), ahead);
  } finally {
    await waitBriefly(run(() => batches.return()));
  }
}

export function epochInThisThread(epoch: Epoch): AsyncGenerator<unknown, void> {
  if (isIndexed(epoch.source.dataset)) return indexedEpoch(epoch);
  return epoch.ahead > 0 ? prefetchedStream(epoch) : streamBatches(epoch.source);
}
