import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";

const { nn, optim } = torch;
const lr = optim.lrScheduler;

const folder = temporaryFolder();

function start(makeOptimizer, makeScheduler) {
  const model = new nn.Linear(3, 2);
  const optimizer = makeOptimizer([{ params: model.weight }, { params: [model.bias], lr: 0.03 }]);
  return { model, optimizer, scheduler: makeScheduler(optimizer) };
}

function advance({ model, optimizer, scheduler }, steps) {
  for (let step = 0; step < steps; step++) {
    torch.manualSeed(scheduler.lastEpoch);
    optimizer.zeroGrad();
    const loss = nn.functional.mseLoss(model.forward(torch.randn([4, 3])), torch.randn([4, 2]));
    loss.backward();
    optimizer.step();
    scheduler.step(loss);
  }
  return [model.weight.toArray(), model.bias.toArray(), scheduler.getLastLr()];
}

describe("saved state", () => {
  test.each([
    ["SGD, StepLR", (p) => new optim.SGD(p, 0.1, 0.9, { dampening: 0.5 }), (o) => new lr.StepLR(o, 3)],
    ["Adam, OneCycleLR", (p) => new optim.Adam(p, { amsgrad: true }), (o) => new lr.OneCycleLR(o, 0.1, 14)],
    ["AdamW, CosineAnnealingLR", (p) => new optim.AdamW(p), (o) => new lr.CosineAnnealingLR(o, 9)],
    ["Adamax, LambdaLR", (p) => new optim.Adamax(p), (o) => new lr.LambdaLR(o, (epoch) => 1 / (epoch + 1))],
    [
      "RMSprop, ReduceLROnPlateau",
      (p) => new optim.RMSprop(p),
      (o) => new lr.ReduceLROnPlateau(o, { patience: 2 }),
    ],
    [
      "Adagrad, SequentialLR",
      (p) => new optim.Adagrad(p, { lrDecay: 0.1 }),
      (o) => new lr.SequentialLR(o, [new lr.LinearLR(o), new lr.StepLR(o, 4), new lr.ConstantLR(o)], [4, 11]),
    ],
    [
      "Adadelta, ChainedScheduler",
      (p) => new optim.Adadelta(p),
      (o) => new lr.ChainedScheduler([new lr.ExponentialLR(o, 0.9), new lr.MultiStepLR(o, [9])]),
    ],
  ])("resumes exactly through safetensors: %s", async (_, makeOptimizer, makeScheduler) => {
    const [unbroken, resumed] = [start(makeOptimizer, makeScheduler), start(makeOptimizer, makeScheduler)];
    advance(unbroken, 7);
    for (const part of ["model", "optimizer", "scheduler"]) {
      await torch.saveSafetensors(join(folder, part), unbroken[part].stateDict());
      resumed[part].loadStateDict(await torch.loadSafetensors(join(folder, part)));
    }
    expect(advance(resumed, 7)).toEqual(advance(unbroken, 7));
  });

  test("of version 1 still loads", async () => {
    // Each is from the run that `expected` repeats, after its first 3 steps.
    const begin = () => {
      torch.manualSeed(0);
      return start(
        (p) => new optim.Adam(p),
        (o) => new lr.StepLR(o, 2),
      );
    };
    const [expected, resumed] = [begin(), begin()];
    advance(expected, 3);
    resumed.model.loadStateDict(expected.model.stateDict());
    for (const part of ["optimizer", "scheduler"]) {
      const path = fileURLToPath(new URL(`fixtures/${part}-v1.safetensors`, import.meta.url));
      resumed[part].loadStateDict(await torch.loadSafetensors(path));
    }
    const close = advance(expected, 3)
      .flat(2)
      .map((value) => expect.closeTo(value, 6));
    expect(advance(resumed, 3).flat(2)).toEqual(close);
  });

  test("that does not fit is refused, and changes nothing", () => {
    const stepped = (Kind, ...shapes) => {
      const params = shapes.map((shape) => new nn.Parameter(torch.ones(shape)));
      for (const param of params) param.grad = torch.ones(param.shape);
      const optimizer = new Kind(params, { lr: params[0].numel() });
      optimizer.step();
      return optimizer;
    };
    const adam = stepped(optim.Adam, [4]);
    const load = (state) => () => adam.loadStateDict(state);
    expect(load(stepped(optim.Adam, [2]).stateDict())).toThrow('"state.0.exp_avg" has shape [2]');
    expect(load(stepped(optim.Adam, [4], [4]).stateDict())).toThrow(
      "Its groups hold [2] parameters, not [1].",
    );
    expect(load(stepped(optim.SGD, [4]).stateDict())).toThrow('It has no "param_groups.0.betas".');
    expect(load(new nn.Linear(1, 1).stateDict())).toThrow('It has no "version"');
    expect(load({ ...adam.stateDict(), version: torch.tensor(2n) })).toThrow("It has version 2.");
    expect([adam.paramGroups[0].lr, adam.stateDict()["state.0.step"].item()]).toEqual([4, 1]);
  });
});

test.each(["SGD", "Adam"])("%s steps alike on transposed parameters and expanded gradients", (name) => {
  const stepped = (data, grad) => {
    const param = new nn.Parameter(data);
    param.grad = grad;
    new optim[name]([param], { lr: 0.1, weightDecay: 0.5 }).step();
    return param.toArray();
  };
  const [data, grad] = [torch.randn([40, 30]).T, torch.randn([40]).expand([30, 40])];
  const expected = stepped(data.contiguous(), grad.contiguous());
  expect(stepped(data, grad)).toEqual(expected);
});

test("a step covers mixed dtypes, skips a parameter with no gradient, and keeps its state through a scope", () => {
  const params = ["float32", "float64", "bfloat16", "float32"].map(
    (dtype) => new nn.Parameter(torch.zeros([40], { dtype })),
  );
  const optimizer = new optim.SGD(params, { lr: 1, momentum: 0.5 });
  for (const param of params.slice(0, 3)) param.grad = torch.onesLike(param);
  torch.scope(() => optimizer.step());
  expect(optimizer.step(() => "loss")).toBe("loss");
  expect(params.map((param) => param.mean().item())).toEqual([-2.5, -2.5, -2.5, 0]);
});

test.each([
  ["SGD", { momentum: 0.5, dampening: 0.5, weightDecay: 0.5 }],
  ["SGD", { momentum: 0.5, nesterov: true, maximize: true }],
  ["Adam", { weightDecay: 0.5 }],
  ["AdamW", { amsgrad: true }],
])("%s %j moves 16-bit parameters as it does float32 ones", (name, options) => {
  const params = ["float32", "float16", "bfloat16"].map(
    (dtype) => new nn.Parameter(torch.ones([70], { dtype })),
  );
  const optimizer = new optim[name](params, { lr: 0.25, ...options });
  for (const param of params) param.grad = torch.linspace(1, 2, 70).to(param);
  for (let step = 0; step < 3; step++) optimizer.step();
  for (const param of params) expect(param.float().allclose(params[0], { atol: 0.05 })).toBe(true);
});

test("users can write their own optimizer and scheduler", () => {
  class SignSGD extends optim.Optimizer {
    update(params, grads, { lr }) {
      for (const [index, param] of params.entries()) param.sub_(grads[index].sign(), { alpha: lr });
    }
  }
  class Rising extends lr.LRScheduler {
    getLr() {
      return this.baseLrs.map((rate) => rate + this.options.by * this.lastEpoch);
    }
  }
  const param = new nn.Parameter(torch.zeros([1]));
  const optimizer = new SignSGD([param], { lr: 1 });
  new Rising(optimizer, { by: 2 }).step();
  param.grad = torch.tensor([-0.1]);
  optimizer.step();
  expect(param.item()).toBe(3);
});

const one = () => [new nn.Parameter(torch.ones([1]))];
const [shared] = one();

test("a group keeps keys of the caller's own, and its numbers are saved", () => {
  const make = (extras) => new optim.AdamW([{ params: one(), ...extras }]);
  const saved = make({ lrScale: 0.5, layers: [1, 2], kind: "head" });
  expect(saved.paramGroups[0]).toMatchObject({ lr: 1e-3, lrScale: 0.5, kind: "head" });
  const loaded = make({ lrScale: 1, layers: [0], kind: "body", newer: 3 });
  loaded.loadStateDict(saved.stateDict());
  expect(loaded.paramGroups[0]).toMatchObject({ lrScale: 0.5, layers: [1, 2], kind: "body", newer: 3 });
});

test("the state of an old PyTorch, with ids for parameters and numbers for steps, is read", () => {
  const optimizer = new optim.Adam(one());
  const values = { step: 7, exp_avg: torch.ones(1), exp_avg_sq: torch.ones(1) };
  const group = { params: [140_000], lr: 0.5, betas: [0.9, 0.9], eps: 0, weight_decay: 0, amsgrad: false };
  const load = (id) => optimizer.loadStateDict({ state: new Map([[id, values]]), param_groups: [group] });
  expect(() => load(1)).toThrow("has 1, which is not one of its parameters");
  load(140_000);
  expect([optimizer.paramGroups[0].lr, optimizer.stateDict()["state.0.step"].item()]).toEqual([0.5, 7]);
});

test.each([
  [() => new optim.SGD([{ params: one(), momemtum: 1 }]), 'Did you mean "momentum"?'],
  [() => new optim.SGD([{ params: one(), learningRate: 1 }]), 'Did you mean "lr"?'],
  [() => new optim.Adam([{ params: one(), beta1: 1 }]), 'Did you mean "betas"?'],
  [() => new optim.Adam([{ params: one(), fused: true }]), 'does not support the option "fused"'],
  [() => new optim.Adam([{ params: one(), size: 1 }]), 'cannot have the key "size"'],
  [() => new optim.SGD(new nn.Linear(1, 1)), "such as model.parameters()"],
  [() => new optim.SGD([]), "no parameters"],
  [() => new optim.SGD(one(), { lr: -1 }), "lr of SGD to be a number of at least 0"],
  [() => new optim.SGD(one(), { nesterov: true }), "nesterov needs a momentum"],
  [() => new optim.SGD([{ params: one(), weight_decay: 1 }]), 'Did you mean "weightDecay"?'],
  [() => new optim.SGD([{ params: [shared] }, { params: [shared] }]), "twice"],
  [() => new optim.SGD([shared.mul(2)]), "leaf"],
  [() => new optim.Adam([{ params: one(), betas: [0.9, 1] }]), "two numbers from 0 to below 1"],
  [() => new lr.StepLR(new optim.SGD(one())), "stepSize of StepLR"],
  [() => new lr.LambdaLR(new optim.SGD(one()), () => NaN), "the rates of LambdaLR"],
  [() => new lr.OneCycleLR(new optim.SGD(one()), 0.1), "needs totalSteps"],
  [() => new lr.OneCycleLR(new optim.Adagrad(one()), 0.1, 10), "Adagrad has no momentum"],
])("a mistake is named: %s", (mistake, message) => {
  expect(mistake).toThrow(message);
});
