import * as torch from "torch-distributor/torch";
import { afterEach, describe, expect, test } from "vitest";
import {
  differences,
  draw,
  hasOurLayers,
  integers,
  restoreSettings,
  roundsDifferently,
  under,
  withGradients,
} from "./helpers.js";

const { conv2d } = torch.nn.functional;
const { aten } = torch.ops;
const images = () => integers(8, 128, 2, 2);
const weight = () => integers(128, 128, 3, 3);
const padded = (input, weights, bias?) => conv2d(input, weights, bias, { padding: 1 });
const both = (inputs: torch.Tensor[], options = {}) =>
  withGradients((input, weights, bias) => conv2d(input, weights, bias, { padding: 1, ...options }), inputs);
const channelsLast = (tensor: torch.Tensor) => tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2);

afterEach(restoreSettings);

const layouts = [
  (shape) => integers(...shape),
  (shape) => integers(...shape.with(3, shape[3] + 2)).narrow(3, 1, shape[3]),
  (shape) => integers(...shape.toReversed()).permute(3, 2, 1, 0),
  (shape) => integers(...shape.slice(1)).expand(shape),
  (shape) => channelsLast(integers(...shape)),
];

test.for([1, 2])("any shape and layout is exact, on %i threads", (threads) => {
  for (let seed = 1; seed <= 64 / threads ** 3; seed++) {
    const call = () => {
      torch.manualSeed(seed);
      const [batch, inputs, outputs] = [draw([8, 16, 32]), draw([64, 67]), draw([67, 80])];
      const [stride, padding] = [
        [draw([1, 2]), draw([1, 2])],
        [draw([0, 1]), draw([0, 1])],
      ];
      const sides = padding.map((margin) => 3 - 2 * margin + draw([0, 1, 2]));
      const operands = [draw(layouts)([batch, inputs, ...sides]), integers(outputs, inputs, 3, 3)];
      if (draw([true, false])) operands.push(integers(outputs, 2).select(1, 0));
      torch.setNumThreads(threads);
      return withGradients((x, w, bias) => conv2d(x, w, bias, stride, padding), operands, draw(layouts));
    };
    expect(differences(call), `seed ${seed}`).toEqual([]);
  }
});

test("runs on our kernel, both ways, on a processor that has it", () => {
  const call = () => withGradients(padded, [images().sin(), weight().sin()], torch.randn);
  expect(roundsDifferently(call).slice(0, 2)).toEqual([hasOurLayers, hasOurLayers]);
});

describe("the settings agree on", () => {
  const holding = (value: number) => {
    const input = images();
    input.view(-1).select(0, 777).fill_(value);
    return input;
  };
  const backward = (gradient, wanted) =>
    aten.convolution_backward(gradient, images(), weight(), [128], [1], [1], [1], false, [0], 1, wanted);

  test.for(
    Object.entries({
      "a NaN pixel": () => both([holding(NaN), weight()]),
      "an infinite pixel": () => both([holding(Infinity), weight()]),
      "an empty batch": () => both([integers(0, 128, 2, 2), weight()]),
      "an image with no batch": () => both([integers(128, 2, 2), weight()]),
      "weights with channels last": () => both([images(), channelsLast(weight())]),
      "transposed weights": () => both([images(), weight().transpose(0, 1)]),
      "a lazily negated input": () => padded(aten._neg_view(images()), weight()),
      groups: () => both([integers(8, 256, 2, 2), integers(256, 128, 3, 3)], { groups: 2 }),
      dilation: () => both([integers(8, 128, 4, 4), weight()], { dilation: 2 }),
      "a transposed convolution": () =>
        withGradients(
          (x, w) => torch.nn.functional.convTranspose2d(x, w, { padding: 1 }),
          [images(), weight()],
        ),
      "frozen weights": () => withGradients((input) => padded(input, weight()), [images()]),
      "the weights' gradient alone": () => withGradients((weights) => padded(images(), weights), [weight()]),
      "second derivatives": () => {
        const leaves = [images(), weight()].map((tensor) => tensor.sign().requiresGrad_());
        const gradOutputs = images().sign().requiresGrad_();
        const first = torch.autograd.grad(padded(leaves[0], leaves[1]), leaves, {
          gradOutputs,
          createGraph: true,
        });
        return torch.autograd.grad(first, [...leaves, gradOutputs], { gradOutputs: [images(), weight()] });
      },
      autocast: () =>
        withGradients((x, w) => torch.autocast("cpu", () => padded(x, w)), [images(), weight()]),
      "a backward pass under autocast": () =>
        torch.autocast("cpu", () => backward(images(), [true, true, true])),
    }),
  )("%s", ([, call]) => {
    expect(differences(call)).toEqual([]);
  });

  test.for(
    Object.entries({
      "the channels": () => padded(integers(8, 129, 2, 2), weight()),
      "an image smaller than the kernel": () => conv2d(images(), weight()),
      "the bias's shape": () => padded(images(), weight(), integers(1)),
      "the bias's dtype": () => padded(images(), weight(), integers(128).double()),
      "the weights' dtype": () => padded(images(), weight().double()),
      "a stride of 0": () => conv2d(images(), weight(), { padding: 1, stride: 0 }),
    }),
  )("the error for %s", ([, call]) => {
    expect(under("pytorch", call)).toBeTypeOf("string");
    expect(under("fastest", call)).toBe(under("pytorch", call));
  });
});
