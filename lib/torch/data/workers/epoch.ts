// One pass of `for await` over a loader with workers, and how long those live.

import type { Epoch } from "../epoch.js";
import type { Program } from "./messages.js";
import { WorkerPool } from "./pool.js";

interface Loader extends Pick<Program, "workerInitFn"> {
  numWorkers: number;
  persistentWorkers: boolean;
}

/** Persistent workers between epochs. They are not in a field, so that the loader can still be sent to a rank. */
const idle = new WeakMap<Loader, WorkerPool>();
const stopWhenCollected = new FinalizationRegistry<WorkerPool>((pool) => void pool.stop());

export async function* epochInWorkers(loader: Loader, epoch: Epoch): AsyncGenerator<unknown, void> {
  const { numWorkers, workerInitFn, persistentWorkers } = loader;
  const pool = idle.get(loader) ?? new WorkerPool({ ...epoch.source, workerInitFn }, numWorkers);
  idle.delete(loader);
  // A program may take one batch from the iterator and drop it, and then no `finally` runs.
  stopWhenCollected.unregister(pool);
  stopWhenCollected.register(epoch, pool, pool);
  let keeps = false;
  try {
    yield* pool.run(epoch);
    keeps = persistentWorkers && !idle.has(loader);
  } finally {
    stopWhenCollected.unregister(pool);
    if (keeps) {
      idle.set(loader, pool);
      stopWhenCollected.register(loader, pool, pool);
    } else await pool.stop();
  }
}
