export interface WorkerInfo {
  /** From 0 to `numWorkers - 1`. */
  readonly id: number;
  readonly numWorkers: number;
  /** What this worker's random numbers were seeded with, for this epoch. */
  readonly seed: bigint;
  /** This worker's copy of the data set. */
  readonly dataset: unknown;
}

let current: WorkerInfo | null = null;
let wasAsked = false;

/**
 * Says which of a loader's workers this is, or gives `null` outside a worker. Every worker goes through the whole of
 * an iterable data set, which must use this to take only its own share.
 *
 * @example
 * const { id, numWorkers } = data.getWorkerInfo() ?? { id: 0, numWorkers: 1 };
 * const ownFiles = ["a.txt", "b.txt"].filter((_, index) => index % numWorkers === id);
 */
export function getWorkerInfo(): WorkerInfo | null {
  wasAsked = true;
  return current;
}

export function setWorkerInfo(info: WorkerInfo): void {
  current = Object.freeze(info);
}

export function wasWorkerInfoRead(): boolean {
  return wasAsked;
}
