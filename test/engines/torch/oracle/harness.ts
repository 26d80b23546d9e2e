// The TypeScript side of the table's helpers. peer.py has their twins, which draw random numbers in the same order.

import * as torch from "torch-distributor/torch";

const { nn, optim } = torch;

/** A Python expression, and its port. Both start from seed 0. */
export type Row = [python: string, port: () => unknown];

export const randn = (...shape) => torch.randn(shape, { requiresGrad: true });

function tensorsIn(value) {
  if (torch.isTensor(value)) return [value];
  return Array.isArray(value) ? value.flatMap(tensorsIn) : [];
}

/** A function's outputs, and its inputs' gradients. */
export function call(fn, ...inputs) {
  const outputs = tensorsIn(fn(...inputs));
  for (const output of outputs.filter(({ requiresGrad }) => requiresGrad)) {
    output.backward(torch.randn(output.shape, { dtype: output.dtype }), { retainGraph: true });
  }
  return { outputs, inputGrads: tensorsIn(inputs).map(({ grad }) => grad) };
}

/** A module's first state, its outputs and gradients in training, its buffers then, and its outputs in eval. */
export function layer(module, ...inputs) {
  const initial = Object.entries<torch.Tensor>(module.stateDict()).map(([key, value]) => [
    key,
    value.clone(),
  ]);
  for (const parameter of module.parameters())
    parameter.data.add_(torch.randn(parameter.shape), { alpha: 0.1 });
  const training = call((...args) => module.forward(...args), ...inputs);
  return {
    initial,
    training,
    grads: module.namedParameters().map(([name, { grad }]) => [name, grad]),
    buffers: module.namedBuffers(),
    evaluation: tensorsIn(module.eval().forward(...inputs)),
  };
}

/** The rates and final weights of 20 steps. One parameter gets its first gradient late. */
export function train(makeOptimizer, makeScheduler?) {
  const model = new nn.Sequential(new nn.Linear(5, 19), new nn.Tanh(), new nn.Linear(19, 2));
  const late = new nn.Parameter(torch.randn([2]));
  const optimizer = makeOptimizer([...model.parameters(), late]);
  const scheduler = makeScheduler?.(optimizer);
  const rates: number[][] = [];
  for (let step = 0; step < 20; step++) {
    optimizer.zeroGrad();
    const output = model.forward(torch.randn([8, 5]));
    const loss = nn.functional.mseLoss(step >= 3 ? output.add(late) : output, torch.randn([8, 2]));
    loss.backward();
    rates.push(optimizer.paramGroups.map(({ lr }) => lr));
    optimizer.step();
    if (scheduler instanceof optim.lrScheduler.ReduceLROnPlateau) scheduler.step(loss.item());
    else scheduler?.step();
  }
  return { rates, weights: [...model.parameters(), late] };
}

export function clipped(clip) {
  const model = new nn.Linear(4, 3);
  model
    .forward(torch.randn([6, 4]))
    .square()
    .sum()
    .backward();
  return [clip(model.parameters()), model.parameters().map(({ grad }) => grad)];
}

/** Two passes over a loader or a sampler, and where they leave the random numbers. */
export function epochs(source) {
  const rounds = [0, 1].map((epoch) => {
    source.setEpoch?.(epoch);
    return [...source];
  });
  return { rounds, length: source.length, nextRandom: torch.rand([1]) };
}

/** `actual` in the form of Python's JSON. A number within tolerance of its place in `expected` becomes that one. */
export function snapTo(expected, actual, tolerance = { relative: 1e-9, absolute: 0 }) {
  if (torch.isTensor(actual)) {
    const { shape, dtype } = actual;
    const values = actual.double().flatten().toArray();
    return { shape, dtype, values: snapTo(expected?.values, values, { relative: 1e-5, absolute: 1e-5 }) };
  }
  if (typeof actual === "number") {
    const close = Math.abs(actual - expected) <= tolerance.absolute + tolerance.relative * Math.abs(expected);
    return close ? expected : actual;
  }
  if (Array.isArray(actual)) return actual.map((item, index) => snapTo(expected?.[index], item, tolerance));
  if (typeof actual !== "object" || actual === null) return actual ?? null;
  return Object.fromEntries(
    Object.entries(actual).map(([key, item]) => [key, snapTo(expected?.[key], item)]),
  );
}
