// A task small enough to follow by hand: fit y = w · x, in float64, from START.
import { data, nn, noGrad, tensor } from "torch-distributor/torch";

export const START = [0.5, -0.25, 1];

/** Users of 1 to 6 samples, whose targets lie near w = [1, 2, -1]. */
export const USERS = Array.from({ length: 6 }, (_, user) => {
  const x = Array.from({ length: user + 1 }, (_, row) =>
    [1, 2, 3].map((column) => Math.sin((1 + user * 7 + row) * column * column)),
  );
  return { x, y: x.map(([a, b, c]) => a + 2 * b - c + user / 20) };
});

export const usersOf = (all) =>
  all.map((samples, index) => ({ id: `u${index}`, numSamples: samples.x.length, read: () => samples }));

export const doubles = (values) => tensor(values, { dtype: "float64" });

export default {
  model() {
    const model = new nn.Linear(3, 1, { bias: false, dtype: "float64" });
    noGrad(() => model.weight.copy_(doubles([START])));
    return model;
  },
  loss: (model, [x, y]) => nn.functional.mseLoss(model.forward(x).squeeze(1), y),
  dataset: ({ x, y }) => new data.TensorDataset(doubles(x), doubles(y)),
  users: { train: () => usersOf(USERS), val: () => usersOf(USERS) },
};
