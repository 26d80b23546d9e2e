// libtorch's advice after a failed backward pass is for Python. This puts it in terms that work here.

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

export function withOurAdvice(error: unknown): unknown {
  const { message, stack } = error as Error;
  const reworded = REWORDINGS.reduce((text, [python, ours]) => text.replace(python, ours), message);
  return Object.assign(error as Error, { message: reworded, stack: stack?.replace(message, () => reworded) });
}
