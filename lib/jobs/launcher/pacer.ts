const SLICE_MS = 5;

/**
 * Shares the driver's thread, which may also serve an app's windows. Events that have already arrived follow one
 * another without a turn of the event loop, so a flood of them would hold it for as long as the listeners take.
 */
export class Pacer {
  #sliceEnd = Infinity;
  #nextTurn?: Promise<void>;

  /** Whether this turn of the event loop has had its share. The first call in a turn starts the clock. */
  get isDue(): boolean {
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

  async rest(): Promise<void> {
    await this.#nextTurn;
  }
}
