import { readFileSync } from "node:fs";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { collectWarnings } from "../helpers/warnings.js";

const { data, nn, optim } = torch;
const image = () => torch.ones(1, 1, 4, 4);
const adam = (options?) => new optim.Adam([new nn.Parameter(torch.ones(1))], options);
const attention = (options) => new nn.MultiheadAttention(2, 1, options);
const loader = (options) => new data.DataLoader([1], options);

const CALLS = {
  sparse: (options) => new nn.Embedding(2, 2, options),
  projSize: (options) => new nn.LSTM(2, 2, options),
  addBiasKv: attention,
  addZeroAttn: attention,
  returnIndices: (options) => nn.functional.maxPool2d(image(), 2, options),
  divisorOverride: (options) => new nn.AvgPool2d(2, options),
  enableNestedTensor: (options) =>
    new nn.TransformerEncoder(new nn.TransformerEncoderLayer(2, 1), 1, options),
  fused: adam,
  foreach: (options) => nn.utils.clipGradNorm_([], 1, options),
  capturable: adam,
  differentiable: adam,
  lastEpoch: (options) => new optim.lrScheduler.StepLR(adam(), 1, options),
  pinMemory: loader,
  batchSampler: loader,
};

const row = /^\| Options that are refused .*/m.exec(readFileSync("docs/training.md", "utf8"))![0];

test.each(Array.from(row.matchAll(/`(\w+)`/g), ([, name]) => name))(
  "%s is refused as unsupported",
  (name) => {
    expect(() => CALLS[name]({ [name]: true })).toThrow(`does not support the option "${name}". `);
  },
);

test("so is Python's spelling, and an operator's out", () => {
  expect(() => loader({ pin_memory: true })).toThrow('DataLoader does not support the option "pin_memory"');
  expect(() => torch.neg(image(), { out: image() })).toThrow("Operators do not support it");
});

test("the operators that the messages recommend work", () => {
  const { aten } = torch.ops;
  expect(aten.max_pool2d_with_indices(image(), 2)[1].dtype).toBe("int64");
  expect(nn.functional.avgPool2d(image(), 4, { divisorOverride: 2 }).item()).toBe(8);
});

test("an argument that only PyTorch reads gets a warning", () => {
  const warnings = collectWarnings();
  new nn.ReLU().parameters();
  new nn.ReLU().parameters({ recurse: false });
  nn.functional.adaptiveMaxPool2d(image(), 1, { returnIndices: true });
  expect(warnings).toEqual([
    expect.stringMatching(/parameters\(\) does not support recurse.* ignored { recurse: false }/),
    expect.stringContaining("adaptiveMaxPool2d() does not support returnIndices"),
  ]);
});
