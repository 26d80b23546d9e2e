// What surrounds each backward pass: its errors, and what is to happen when it ends.

/** libtorch's advice after a failed pass is for Python. These put it in terms that work here. */
const REWORDINGS: [python: RegExp, ours: string][] = [
  [
    /Hint: enable anomaly detection[^]*/,
    "Look for what changed a tensor of that shape between the forward and backward passes: a method whose name ends " +
      "in an underscore, set(), a layer with { inplace: true }, or optimizer.step(). Use the form that returns a " +
      "new tensor, change a clone(), or make the change after backward().",
  ],
  [/retain_graph=True/g, "{ retainGraph: true }"],
  [/allow_unused=True/g, "{ allowUnused: true }"],
  [
    /^Expected to mark a variable ready only once[^]* with name (.*) has been marked as ready twice[^]*/,
    'DistributedDataParallel got a second gradient for "$1" before it had one for every parameter. Add the losses ' +
      "and call backward() once, or make all passes but the last inside noSync(). With findUnusedParameters, a " +
      "parameter that forward() leaves out must not be in the loss.",
  ],
];

function withOurAdvice(error: unknown): unknown {
  const { message, stack } = error as Error;
  const reworded = REWORDINGS.reduce((text, [python, ours]) => text.replace(python, ours), message);
  return Object.assign(error as Error, { message: reworded, stack: stack?.replace(message, () => reworded) });
}

/** What a callback threw. It cannot pass through libtorch, which throws an error of its own in its place. */
let thrown: { error: unknown } | undefined;
let depth = 0;
const endListeners = new Set<() => void>();

export function keepCallbackError(error: unknown): void {
  thrown ??= { error };
}

/** Calls `listener` once, when the backward pass that is running has ended. */
export function afterBackward(listener: () => void): void {
  endListeners.add(listener);
}

export function runBackward<Result>(pass: () => Result): Result {
  thrown = undefined;
  depth++;
  try {
    return pass();
  } catch (error) {
    const kept = thrown as { error: unknown } | undefined;
    throw kept ? kept.error : withOurAdvice(error);
  } finally {
    thrown = undefined;
    if (--depth === 0) for (const listener of endListeners) if (endListeners.delete(listener)) listener();
  }
}
