import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";

describe("autograd", () => {
  test("grad() gives higher derivatives and leaves .grad alone", () => {
    const x = torch.tensor(3, { requiresGrad: true });
    const [first] = torch.autograd.grad(x.pow(3), x, { createGraph: true });
    const [second] = torch.autograd.grad(first, [x]);
    expect([first.item(), second.item(), x.grad]).toEqual([27, 18, null]);
  });

  test("grad() takes gradOutputs, and allows an unused input only if told to", () => {
    const [x, unused] = [torch.ones(2).requiresGrad_(), torch.ones(1).requiresGrad_()];
    const gradOutputs = torch.tensor([1, 10]);
    const found = torch.autograd.grad(x.mul(2), [x, unused], { gradOutputs, allowUnused: true });
    expect([found[0].toArray(), found[1]]).toEqual([[2, 20], null]);
    expect(() => torch.autograd.grad(x.sum(), unused)).toThrow("not have been used");
  });

  test("a write to a saved tensor is caught, even through a view that needs no gradient", () => {
    const saved = torch.ones(2);
    const loss = torch.ones(2).requiresGrad_().mul(saved).sum();
    saved.view(1, 2).add_(1);
    expect(() => loss.backward()).toThrow("modified by an inplace operation");
  });

  test("a view made before its base joined a graph joins it too", () => {
    const [base, x] = [torch.zeros(2), torch.ones(2).requiresGrad_()];
    const view = base.view(2, 1);
    base.add_(x);
    view.mul(3).sum().backward();
    expect(x.grad.toArray()).toEqual([3, 3]);
  });

  test("data writes to a leaf unseen", () => {
    const x = torch.ones([], { requiresGrad: true });
    x.data.add_(1);
    expect([x.item(), x.isLeaf]).toEqual([2, true]);
  });
});

describe("autocast", () => {
  const product = () => torch.ones(2, 2).matmul(torch.ones(2, 2)).dtype;

  test("lowers precision inside the block only, even if it throws", () => {
    const inner = () => [product(), torch.autocast("cpu", { enabled: false }, product), product()];
    expect(torch.autocast("cpu", inner)).toEqual(["bfloat16", "float32", "bfloat16"]);
    expect(torch.autocast("cpu", { dtype: "float16" }, product)).toBe("float16");
    expect(() => torch.autocast("cpu", async () => {})).toThrow("synchronous");
    expect([product(), torch.isAutocastEnabled("cpu")]).toEqual(["float32", false]);
  });

  test("sees a weight that changed since the last block, and gives it a float32 gradient", () => {
    const weight = torch.ones(1, 1, { requiresGrad: true });
    const square = () => torch.autocast("cpu", () => weight.mm(weight));
    square().backward();
    weight.data.fill_(3);
    expect([square().item(), weight.grad.dtype]).toEqual([9, "float32"]);
  });
});

describe("random numbers", () => {
  test("resume exactly from a saved state", () => {
    torch.manualSeed(7);
    torch.randn(3);
    const state = torch.getRngState();
    const next = torch.randn(5).toArray();
    torch.manualSeed(8);
    torch.setRngState(state);
    expect([torch.randn(5).toArray(), torch.initialSeed()]).toEqual([next, 7n]);
    expect(() => torch.setRngState(state.get(":100"))).toThrow("size");
  });

  test("a Generator is a stream of its own", () => {
    const before = torch.getRngState();
    const generator = new torch.Generator().manualSeed(1);
    const twin = new torch.Generator().setState(generator.getState());
    expect(torch.rand([4], { generator }).equal(torch.rand([4], { generator: twin }))).toBe(true);
    expect(torch.getRngState().equal(before)).toBe(true);
  });
});

test("the number of threads is set and checked", () => {
  torch.setNumThreads(1);
  expect(torch.getNumThreads()).toBe(1);
  expect(() => torch.setNumThreads(0)).toThrow("from 1 to 1024");
});

test.skipIf(torch.cuda.isAvailable())("asking for a GPU where there is none is an error", () => {
  expect(torch.cuda.deviceCount()).toBe(0);
  expect(() => torch.cuda.setDevice(0)).toThrow("No GPU");
  expect(() => torch.ones(1).cuda()).toThrow(/cuda/i);
  expect(() => new torch.Generator({ device: "cuda" })).toThrow(/cuda/i);
});
