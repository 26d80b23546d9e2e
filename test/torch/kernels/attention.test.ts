import * as torch from "torch-distributor/torch";
import { afterEach, describe, expect, test } from "vitest";
import {
  differences,
  draw,
  hasOurLayers,
  restoreSettings,
  roundsDifferently,
  under,
  withGradients,
} from "./helpers.js";

const { scaledDotProductAttention: attend } = torch.nn.functional;
const tolerance = 1e-4;
const randn = (...shape: number[]) => torch.randn(shape);
const operands = () => [randn(2, 2, 19, 16), randn(2, 2, 21, 16), randn(2, 2, 21, 16)];
const both = (inputs: torch.Tensor[], options = {}) =>
  withGradients((query, key, value) => attend(query, key, value, options), inputs, torch.randn);

afterEach(restoreSettings);

const layouts = [
  (batch, heads, steps, features) => randn(batch, heads, steps, features),
  (batch, heads, steps, features) => randn(batch, steps, heads, features).transpose(1, 2),
  (batch, heads, steps, features) => randn(steps, batch, 3, heads, features).select(2, 1).permute(1, 2, 0, 3),
  (batch, heads, steps, features) => randn(batch, heads, steps, features + 3).narrow(3, 1, features),
  (batch, heads, steps, features) => randn(batch, 1, steps, features).expand(batch, heads, steps, features),
];

const masks = [
  () => ({}),
  () => ({ isCausal: true }),
  (_, __, queries, keys) => ({ attnMask: randn(queries, keys) }),
  (_, __, queries, keys) => ({ attnMask: randn(keys, queries).T }),
  (batch, _, __, keys) => ({ attnMask: randn(batch, 1, 1, keys).gt(0) }),
  (_, heads, queries, keys) => ({ attnMask: randn(1, heads, queries, keys).gt(1) }),
  (batch, heads, queries) => ({ attnMask: randn(batch, heads, queries, 1) }),
];

test.for([1, 2])("any shape, layout and mask gives libtorch's results, on %i threads", (threads) => {
  const lengths = [7, 8, 16, 17, 31, 64, 96, 97, 200];
  for (let seed = 1; seed <= 200 / threads ** 3; seed++) {
    const call = () => {
      torch.manualSeed(seed);
      const [batch, heads, features] = [draw([1, 2]), draw([1, 2, 3]), draw([8, 16, 20, 33, 64, 72])];
      const [queries, keys] = [draw(lengths), draw(lengths)];
      const inputs = [queries, keys, keys].map((steps) => draw(layouts)(batch, heads, steps, features));
      torch.setNumThreads(threads);
      return both(inputs, {
        ...draw(masks)(batch, heads, queries, keys),
        scale: draw([undefined, 0.3, 0.01]),
      });
    };
    expect(differences(call, tolerance), `seed ${seed}`).toEqual([]);
  }
});

test("runs on our kernel, both ways, on a processor that has it", () => {
  expect(roundsDifferently(() => both(operands()))).toEqual(Array(4).fill(hasOurLayers));
});

test("is about as near to float64 as libtorch is", () => {
  const run = (dtype) => both([0, 1, 2].map(() => randn(1, 2, 200, 64).mul(2).to(dtype)));
  const exact = under("pytorch", () => run("float64")) as torch.Tensor[];
  const [ours, theirs] = (["fastest", "pytorch"] as const).map((setting) =>
    (under(setting, () => run("float32")) as torch.Tensor[]).map((tensor, i) =>
      exact[i].sub(tensor).norm().item(),
    ),
  );
  for (const [index, error] of ours.entries()) expect(error).toBeLessThan(1.5 * theirs[index]);
});

describe("the settings agree on", () => {
  const holding = (which: number, value: number) => () => {
    const inputs = operands();
    inputs[which].select(0, 1).select(0, 0).select(0, 18).select(0, 3).fill_(value);
    return both(inputs);
  };
  const rowOf =
    (value: number, columns = 21) =>
    () => {
      const attnMask = torch.zeros([19, 21]);
      attnMask.select(0, 4).narrow(0, 0, columns).fill_(value);
      return both(operands(), { attnMask });
    };

  test.for(
    Object.entries({
      "a NaN query": holding(0, NaN),
      "a NaN key": holding(1, NaN),
      "a NaN value": holding(2, NaN),
      "an infinite query": holding(0, Infinity),
      "an infinite key": holding(1, -Infinity),
      "an infinite value": holding(2, Infinity),
      "a query that sees no key": rowOf(-Infinity),
      "a query that sees one key": rowOf(-Infinity, 20),
      "a mask of the lowest float": rowOf(-3.4e38),
      "a NaN in the mask": rowOf(NaN, 1),
      "infinity in the mask": () => rowOf(Infinity, 1)().slice(0, 3),
      "scores far apart": () => both(operands(), { scale: 5 }).slice(0, 1),
      "keys that overlap in memory": () => both(operands().with(1, randn(2, 2, 36).unfold(2, 16, 1))),
      "a scale of 0": () => both(operands(), { scale: 0 }),
      "a negative scale": () => both(operands(), { scale: -0.2 }),
      dropout: () => both(operands(), { dropoutP: 0.5 }),
      "grouped queries": () => both([randn(2, 4, 19, 16), ...operands().slice(1)], { enableGqa: true }),
      "keys shared by the batch": () => both([randn(2, 2, 19, 16), randn(1, 2, 21, 16), randn(1, 2, 21, 16)]),
      "values of another width": () => both([...operands().slice(0, 2), randn(2, 2, 21, 24)]),
      "an empty batch": () => both(operands().map((tensor) => tensor.narrow(0, 0, 0))),
      "no queries": () => both([randn(2, 2, 0, 16), ...operands().slice(1)]),
      "an expanded gradient": () =>
        withGradients((...inputs) => attend(inputs[0], inputs[1], inputs[2]).sum(), operands()),
      "a mask that is learned": () =>
        withGradients(
          (query, key, value, mask) => attend(query, key, value, mask),
          [...operands(), randn(19, 21)],
        ),
      autocast: () =>
        withGradients(
          (query, key, value) => torch.autocast("cpu", () => attend(query, key, value)),
          operands(),
        ),
    }),
  )("%s", ([, call]) => {
    expect(differences(call, tolerance)).toEqual([]);
  });

  test.for(
    Object.entries({
      "a mask of another shape": () => both(operands(), { attnMask: randn(20, 21) }),
      "keys of another width": () => both([randn(2, 2, 19, 24), ...operands().slice(1)]),
      "a second derivative": () => {
        const [query, key, value] = operands();
        const output = attend(query.requiresGrad_(), key, value).square().sum();
        return torch.autograd.grad(torch.autograd.grad(output, query, { createGraph: true })[0].sum(), query);
      },
    }),
  )("the error for %s", ([, call]) => {
    expect(under("pytorch", call)).toBeTypeOf("string");
    expect(under("fastest", call)).toBe(under("pytorch", call));
  });
});
