const SLICE_MS = 5;

/**
 * Keeps a flood of events from blocking the driver's event loop, which may also serve an app's windows. Events that
 * have already arrived are handled one after another, with no turn of the loop between them, unless we make one.
 */
export class Pacer {
  #sliceEnd = Infinity;
  #nextTurn?: Promise<void>;

  /** Whether events have taken SLICE_MS of this turn of the event loop. The first call in a turn starts the clock. */
  get shouldYield(): boolean {
    if (this.#nextTurn) return performance.now() >= this.#sliceEnd;
    this.#sliceEnd = performance.now() + SLICE_MS;
    this.#nextTurn = new Promise((resolve) =>
      setImmediate(() => {
        this.#nextTurn = undefined;
        resolve();
      }),
    );
    return false;
  }

  async nextTurn(): Promise<void> {
    await this.#nextTurn;
  }
}
