/** Runs asynchronous tasks one at a time, in the order that they were given. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  run<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    const result = this.#last.then(task);
    // A failure is its own caller's, and does not stop the next task.
    this.#last = result.catch(() => {});
    return result;
  }
}
