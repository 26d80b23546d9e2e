/** Calls `listener` if the signal aborts, from now until the result is disposed of. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): Disposable {
  signal?.addEventListener("abort", listener);
  return { [Symbol.dispose]: () => signal?.removeEventListener("abort", listener) };
}

/** The same for several signals, of which one may have aborted already. `listener` gets the reason. */
export function onAnyAbort(signals: readonly AbortSignal[], listener: (reason: unknown) => void): Disposable {
  const check = () => {
    const first = signals.find(({ aborted }) => aborted);
    if (first) listener(first.reason);
  };
  const listening = signals.map((signal) => onAbort(signal, check));
  check();
  return { [Symbol.dispose]: () => listening.forEach((each) => each[Symbol.dispose]()) };
}

/** Waits for `promise`, but rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    void promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
    if (signal.aborted) abort();
  });
}

/** The same for each item of `items`. */
export async function* untilAborted<Item>(
  items: AsyncIterable<Item>,
  signal: AbortSignal,
): AsyncGenerator<Item, void> {
  const iterator = items[Symbol.asyncIterator]();
  try {
    for (;;) {
      const { done, value } = await unlessAborted(iterator.next(), signal);
      if (done) return;
      yield value;
    }
  } finally {
    // Not awaited: it runs only after the item that we have stopped waiting for.
    iterator.return?.().catch(() => {});
  }
}
