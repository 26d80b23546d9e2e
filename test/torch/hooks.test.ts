import { describe, expect, test } from "vitest";
import { TorchDistributor } from "torch-distributor";
import * as torch from "torch-distributor/torch";
import { nn } from "torch-distributor/torch";
import { collectAll } from "#lib/torch/memory.js";

const leaf = (...values) => torch.tensor(values, { requiresGrad: true });

class Cube extends torch.autograd.Function {
  static forward(ctx, x, factor = 1) {
    ctx.saveForBackward(x);
    ctx.factor = factor;
    return x.pow(3).mul(factor);
  }
  static backward(ctx, grad) {
    return grad.mul(ctx.savedTensors[0].square().mul(3 * ctx.factor));
  }
}

const withBackward = (backward) =>
  class Custom extends torch.autograd.Function {
    static forward = (_, x) => x.clone();
    static backward = backward;
  };

describe("hooks", () => {
  test("on a tensor see its gradient, may replace it, and can be removed", () => {
    const [x, seen] = [leaf(1, 2), []];
    const doubling = x.registerHook((grad) => grad.mul(2));
    x.registerHook((grad) => seen.push(grad.toArray()));
    x.square().sum().backward();
    doubling.remove();
    doubling.remove();
    x.square().sum().backward();
    expect([seen, x.grad.toArray()]).toEqual([
      [
        [4, 8],
        [2, 4],
      ],
      [6, 12],
    ]);
    x.registerHook((grad) => grad.sum());
    expect(() => x.sum().backward()).toThrow("in place of a gradient of float32 [2]");
  });

  test("on a module change its inputs and output, and go with it into a copy and to a rank", async () => {
    const model = new nn.Sequential(new nn.ReLU());
    const seen = [];
    model.children()[0].registerForwardPreHook((_, [x]) => x.neg());
    const handle = model.registerForwardHook((_, __, output) => output.add(10));
    model.registerForwardHook((_, __, output) => seen.push(output.toArray()));
    const x = torch.tensor([-1, 2]);
    const copy = nn.utils.deepCopy(model);
    expect(await new TorchDistributor().run(() => model.forward(x).toArray())).toEqual([11, 10]);
    handle.remove();
    expect([model, copy].map((each) => each.forward(x).toArray())).toEqual([
      [1, 0],
      [11, 10],
    ]);
    expect(seen).toHaveLength(2);
    expect([model.length, Object.keys(model.stateDict())]).toEqual([1, []]);
  });
});

describe("a custom function", () => {
  test("has a name, a gradient and a second gradient, and notices a changed input", () => {
    const x = leaf(2);
    const y = Cube.apply(x, 2);
    const [slope] = torch.autograd.grad(y.sum(), x, { createGraph: true });
    expect([y.gradFn, y.item(), slope.item(), torch.autograd.grad(slope.sum(), x)[0].item()]).toEqual([
      "CubeBackward",
      16,
      24,
      24,
    ]);
    const changed = x.clone();
    const z = Cube.apply(changed);
    changed.add_(1);
    expect(() => z.backward()).toThrow("modified by an inplace operation");
  });

  test("throws its own error out of backward(), from any depth, and autograd goes on", () => {
    const error = new RangeError("mine");
    const Failing = withBackward(() => {
      throw error;
    });
    const Nested = withBackward(() => torch.enableGrad(() => Failing.apply(leaf(1)).backward()));
    for (const Custom of [Failing, Nested]) expect(() => Custom.apply(leaf(1)).backward()).toThrow(error);
    const Endless = withBackward(() => torch.enableGrad(() => Endless.apply(leaf(1)).backward()));
    expect(() => Endless.apply(leaf(1)).backward()).toThrow("60 backward passes deep");
    const x = leaf(1);
    Cube.apply(x).backward();
    expect(x.grad.item()).toBe(3);
  });

  test.each([
    [() => {}, "returned nothing"],
    [() => 1, "gradient 0 from Custom.backward() to be a Tensor"],
    [(_, grad) => [grad, grad], "2 gradients for 1 inputs"],
    [() => torch.ones([3, 5]).sum(0).narrow(0, 0, 4), "invalid gradient"],
    [async (_, grad) => grad, "synchronous"],
    [(_, grad) => (grad.dispose(), grad), "disposed"],
  ])("refuses the backward %s", (backward, message) => {
    expect(() => withBackward(backward).apply(leaf(1, 2)).sum().backward()).toThrow(message);
  });
});

describe("checkpoint", () => {
  function gradients(through) {
    torch.manualSeed(1);
    const layers = [0, 1].map(() => new nn.Sequential(new nn.Linear(8, 8), new nn.Dropout(), new nn.Tanh()));
    const run = ({ x }) =>
      layers.reduce((hidden, layer) => through((input) => layer.forward(input), hidden), x);
    const loss = torch.scope(() =>
      torch.autocast("cpu", () => through(run, { x: torch.randn([4, 8]) }).sum()),
    );
    loss.backward({ retainGraph: true });
    loss.backward();
    return [torch.rand([1]), ...layers.flatMap((layer) => layer.parameters().map(({ grad }) => grad))].map(
      (each) => each.toArray(),
    );
  }

  test("gives the same bits with dropout, autocast, nesting, and inputs that need no gradient", () => {
    expect(gradients(torch.checkpoint)).toEqual(gradients((fn, input) => fn(input)));
  });

  test("refuses a function that does something else the second time, and an input that was changed", () => {
    let calls = 0;
    const varying = torch.checkpoint((x) => x.narrow(0, 0, ++calls).exp(), leaf(1, 2));
    expect(() => varying.sum().backward()).toThrow("ran differently");
    const input = leaf(1).clone();
    const output = torch.checkpoint((x) => x.exp(), input);
    input.add_(1);
    expect(() => output.backward()).toThrow("changed in place");
  });

  test("holds none of the values in between", () => {
    const x = torch.randn([2 ** 18], { requiresGrad: true });
    const before = collectAll();
    const y = torch.checkpoint((input) => input.sin().sin().sin().sin().sin().sum(), x);
    expect(collectAll() - before).toBeLessThan(2 ** 19);
    y.backward();
  });
});

test("steps whose closures hold their own outputs leak nothing, and nor do passes that have no backward", () => {
  const x = torch.randn([2 ** 16], { requiresGrad: true });
  function step() {
    const kept = {};
    kept.output = torch.checkpoint((input) => (kept.input = Cube.apply(input)), x);
    kept.output.registerHook(() => kept.output.ndim);
    kept.output.sum().backward();
    Cube.apply(x.clone());
    x.registerHook(() => kept.output.ndim).remove();
  }
  step();
  const before = collectAll();
  for (let count = 0; count < 100; count++) step();
  collectAll();
  step();
  expect(collectAll() - before).toBeLessThan(2 ** 21);
});
