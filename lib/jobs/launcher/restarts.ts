import type { RestartEvent } from "./events.js";
import { TrainingError } from "./training-error.js";

export const isHostLoss = (error: unknown): error is TrainingError =>
  error instanceof TrainingError && error.reason === "host-lost";

/** Decides whether a failed attempt is followed by another. */
export class RestartPolicy {
  readonly #maxRestarts: number;
  #count = 0;
  #lastFailure?: TrainingError;

  constructor(maxRestarts: number) {
    this.#maxRestarts = maxRestarts;
  }

  /** The restarts so far, which is also the number of the current attempt. */
  get count(): number {
    return this.#count;
  }

  /** Uses up a restart, or throws `error` if none is left. */
  restartAfter(error: TrainingError): RestartEvent {
    if (this.#count >= this.#maxRestarts) throw error;
    this.#lastFailure = error;
    return { restartCount: ++this.#count, error };
  }

  /** The job's error when its cluster gives no hosts. On a restart, it still says why there was one. */
  allocationFailure({ message }: Error): TrainingError {
    if (!this.#lastFailure) return new TrainingError("failed", message);
    const { reason, failures, message: earlier } = this.#lastFailure;
    return new TrainingError(reason, `${earlier}\nIt could not restart: ${message}`, { failures });
  }
}
