// What real PyTorch cannot judge. The arithmetic is checked against it in test/engines/torch/.

import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";

const { nn, randn } = torch;
const F = nn.functional;
const attend = (...shapes) =>
  F.scaledDotProductAttention(...shapes.map((shape) => randn(shape)), { enableGqa: true });

const bags = (offsets, options?) =>
  F.embeddingBag(torch.tensor([0n, 1n, 0n]), randn([2, 2]), torch.tensor(offsets), options);
const ctc = (labels) => F.ctcLoss(randn([5, 3]), torch.tensor(labels), 5, 2);

test.each([
  [
    () => new nn.Conv2d(1, 2, 3, { strides: 2 }),
    'Unknown option "strides" for Conv2d. Did you mean "stride"?',
  ],
  [() => new nn.Conv2d(1, 2, 3, 2, { stride: 2 }), "Conv2d received stride twice"],
  [
    () => new nn.Conv2d(1, 2),
    "Expected kernelSize of Conv2d to be an integer of at least 1, but received undefined.",
  ],
  [() => new nn.Conv2d(1, 2, [3]), "an array of 2"],
  [() => new nn.Conv2d(3, 4, 1, { groups: 2 }), "inChannels to be a multiple of groups (2)"],
  [() => new nn.Conv1d(1, 1, 3, { stride: 2, padding: "same" }), "needs a stride of 1"],
  [() => new nn.Linear(1.5, 2), "inFeatures of Linear"],
  [() => new nn.Dropout(1.5), "p of Dropout to be a number from 0 to 1"],
  [() => new nn.Tanh(1), "the last argument of Tanh"],
  [() => new nn.Sequential(nn.ReLU), "layer 0 of Sequential to be an nn.Module, made with new"],
  [() => new nn.MultiheadAttention(10, 3), "embedDim to be a multiple of numHeads (3)"],
  [() => new nn.Embedding(3, 2, 3), "paddingIdx to be an integer from -3 to 2"],
  [() => new nn.BatchNorm2d(2).forward(randn([3, 2])), "dimensions of the input to BatchNorm2d"],
  [() => new nn.BatchNorm1d(2).forward(randn([1, 2])), "dropLast"],
  [() => new nn.GRU(3, 4).forward(randn([5, 2, 2])), "the shape of the input to be [ any, any, 3 ]"],
  [() => new nn.LSTM(3, 4).forward(randn([5, 2, 3]), randn([1, 2, 4])), "a pair"],
  [() => new nn.LSTM(3, 4).forward(randn([5, 2, 3]), [randn([1, 1, 4]), randn([1, 2, 4])]), "[ 1, 2, 4 ]"],
  [
    () => nn.utils.rnn.packPaddedSequence(randn([3, 2, 1]), [9, 1]),
    "each length to be an integer from 1 to 3",
  ],
  [() => new nn.utils.rnn.PackedSequence(randn([3, 1]), torch.tensor([9n])), "batchSizes"],
  [() => F.mseLoss(randn([4, 1]), randn([4])), "The input has shape [4, 1], but the target [4]."],
  [() => F.crossEntropy(randn([2, 3]), [0, 1]), "the target to be a Tensor"],
  [() => attend([1, 1, 2, 2], [1, 1, 9, 2], [1, 1, 2, 2]), "a value for each key"],
  [() => attend([1, 2, 2, 2], [1, 0, 2, 2], [1, 0, 2, 2]), "at least one head"],
  [() => F.groupNorm(randn([2, 4]), 0), "numGroups"],
  [() => F.interpolate(randn([1, 1, 3]), { size: 4, mode: "bilinear" }), 'dimensions in mode "bilinear"'],
  [() => F.interpolate(randn([1, 1, 3, 3]), { size: 2, antialias: true }), "the mode, with antialias"],
  [() => new nn.InstanceNorm2d(2).forward(randn([3, 2, 1, 1])), "more than one value a channel"],
  [() => bags([0n, 9n, 2n]), "must start at 0, never fall, and go no further than the input's length, 3"],
  [() => bags([0n, 2n], { includeLastOffset: true }), "end at the input's length, 3"],
  [() => bags([0n], { perSampleWeights: randn([3]) }), 'needs the mode "sum"'],
  [() => new nn.EmbeddingBag(2, 2).forward(torch.tensor([1n])), "[indices] with offsets"],
  [() => ctc([1n, 3n]), "each label in targets to be from 0 to 2, and not the blank (0)"],
  [() => ctc([1n, 0n]), "not the blank"],
  [() => ctc([1n]), "each of targetLengths"],
  [() => F.gridSample(randn([1, 1, 2, 2]), torch.full([1, 1, 1, 2], NaN), "bilinear", "border"), "holds NaN"],
  [() => F.affineGrid(randn([1, 3, 3]), [1, 1, 2, 2]), "the shape of theta"],
  [() => nn.init.xavierUniform_(randn([3])), "2 or more dimensions"],
  [() => nn.utils.clipGradNorm_(new nn.Linear(1, 1), 1), "such as model.parameters()"],
])("a mistake is named: %s", (mistake, message) => {
  expect(mistake).toThrow(message);
});

test("the same seed gives PyTorch's weights", () => {
  torch.manualSeed(0);
  // torch.manual_seed(0); torch.nn.Linear(4, 3).weight[0]
  const expected = [-0.0037, 0.2682, -0.4115, -0.368].map((value) => expect.closeTo(value, 4));
  expect(new nn.Linear(4, 3).weight.toArray()[0]).toEqual(expected);
});

test.each([true, false])("isCausal needs no mask, with needWeights %s", (needWeights) => {
  const attention = new nn.MultiheadAttention(4, 2);
  const x = randn([5, 1, 4]);
  const attnMask = nn.Transformer.generateSquareSubsequentMask(5);
  const [causal] = attention.forward(x, x, x, { isCausal: true, needWeights });
  expect(causal.allclose(attention.forward(x, x, x, { attnMask })[0], { atol: 1e-6 })).toBe(true);
  expect(causal.allclose(attention.forward(x, x, x)[0], { atol: 1e-3 })).toBe(false);
});

test("truncNormal_ draws from a normal distribution within its bounds", () => {
  torch.manualSeed(0);
  const values = nn.init.truncNormal_(torch.empty([50_000]), 1, 2, 1, 50);
  expect(values.min().item()).toBeGreaterThanOrEqual(1);
  expect(values.mean().item()).toBeCloseTo(1 + 2 * Math.sqrt(2 / Math.PI), 1);
});

test("a vector of parameters goes back where it came from", () => {
  const [source, target] = [new nn.Linear(2, 3), new nn.Linear(2, 3)];
  nn.utils.vectorToParameters(nn.utils.parametersToVector(source.parameters()), target.parameters());
  expect([target.weight.equal(source.weight), target.bias.equal(source.bias)]).toEqual([true, true]);
});

test("clipping can refuse a gradient that is not finite", () => {
  const weight = new nn.Parameter(torch.ones([1]));
  weight.grad = torch.tensor([NaN]);
  expect(() => nn.utils.clipGradNorm_(weight, 1, { errorIfNonfinite: true })).toThrow("norm is NaN");
});
