export type Step = IteratorResult<unknown, unknown>;

/**
 * Gives the values of `request()` in order until one is `done`, with `ahead` more already requested. Requests are made
 * only when the consumer asks for a value, and never when one arrives, so their timing does not depend on I/O.
 */
export async function* prefetch(request: () => Promise<Step>, ahead: number): AsyncGenerator<unknown, void> {
  const pending: Promise<Step>[] = [];
  for (;;) {
    while (pending.length <= ahead) {
      const step = request();
      step.catch(() => {}); // It is thrown in its turn, unless the loop has ended by then.
      pending.push(step);
    }
    const { done, value } = await pending.shift()!;
    if (done) return;
    yield value;
  }
}
