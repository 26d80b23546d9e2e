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

/** Which of a loader's workers this is, or null outside one. An iterable data set takes its share by it. */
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
