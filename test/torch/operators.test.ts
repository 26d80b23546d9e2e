import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";

const matrix = () =>
  torch.tensor([
    [1, 2],
    [4, 3],
  ]);

describe("calling", () => {
  test("a parameter goes by position or in the options", () => {
    const x = matrix();
    for (const sum of [
      x.sum(1, true),
      x.sum([1], { keepdim: true }),
      torch.sum(x, { dim: -1, keepdim: true }),
    ]) {
      expect(sum.toArray()).toEqual([[3], [7]]);
    }
    expect(x.sum(undefined, { dtype: undefined }).item()).toBe(10);
    expect(x.clamp(undefined, 2).toArray()).toEqual([
      [1, 2],
      [2, 2],
    ]);
  });

  test("sizes and lists of tensors may be spread", () => {
    const x = matrix();
    expect([x.view(1, -1).shape, torch.zeros(2, 3, { dtype: "int8" }).shape]).toEqual([
      [1, 4],
      [2, 3],
    ]);
    expect(torch.einsum("ij,jk->ik", x, x).equal(x.matmul(x))).toBe(true);
  });

  test("a list may be long", () => {
    expect(
      torch
        .cat(Array.from({ length: 200_000 }).fill(torch.ones(1)))
        .sum()
        .item(),
    ).toBe(200_000);
  });

  test("an in-place operator returns its tensor, and a tuple has names", () => {
    const x = matrix();
    expect(x.add_(1)).toBe(x);
    const largest = x.max(1);
    expect([largest.values.toArray(), largest[1].toArray()]).toEqual([
      [3, 5],
      [1, 0],
    ]);
  });

  test("a number stands for either side of arithmetic", () => {
    const x = torch.tensor([2, 4], { dtype: "float16" });
    expect([torch.sub(1, x).toArray(), torch.div(1, x).toArray()]).toEqual([
      [-1, -3],
      [0.5, 0.25],
    ]);
    expect(torch.div(0.5, x).dtype).toBe("float16");
  });

  test("a getter that calls an operator cannot corrupt the call around it", () => {
    const sizes = Object.defineProperty([1, 1], 1, { get: () => matrix().numel() });
    expect(() => matrix().view(sizes)).toThrow("getter");
  });
});

test.each([
  ["full, number", () => torch.full([1], 1), "float32"],
  ["full, bigint", () => torch.full([1], 1n), "int64"],
  ["full, boolean", () => torch.full([1], true), "bool"],
  ["arange, whole", () => torch.arange(3), "int64"],
  ["arange, fractional", () => torch.arange(0, 1, 0.5), "float32"],
  ["linspace", () => torch.linspace(0, 2, 3), "float32"],
  ["where, numbers", () => torch.where(torch.tensor(true), 1, 0), "float32"],
  ["integers and a whole number", () => torch.arange(3).add(1), "int64"],
  ["integers and negative zero", () => torch.arange(3).add(-0), "int64"],
  ["integers and a fraction", () => torch.arange(3).mul(0.5), "float32"],
])("the dtype of %s", (_, make, dtype) => {
  expect(make().dtype).toBe(dtype);
});

test.each([
  [() => matrix().add("1"), "Expected other of add() to be a Tensor or a number, but received '1'."],
  [
    () => matrix().sum(0.5),
    "Expected dim of sum() to be an integer or an array of integers or null, but received 0.5.",
  ],
  [() => matrix().softmax(), "Expected dim of softmax() to be an integer, but received undefined."],
  [() => matrix().sum(1, { keepDim: true }), 'Unknown option "keepDim" for sum(). Did you mean "keepdim"?'],
  [() => torch.zeros([1], { dtype: "flaot64" }), 'a dtype such as "float64"'],
  [() => torch.zeros([1], { device: "gpu" }), 'a device ("cpu"'],
  [() => matrix().relu(1), "relu(float32[2, 2], 1) fit none of its forms. It takes:\n  relu(input: Tensor)"],
  [() => torch.linalg.inv([[1]]), "of linalg.inv() to be a Tensor"],
  [() => matrix().mm(torch.ones(3, 1)), "The call was mm(float32[2, 2], float32[3, 1])."],
  [() => torch.zeros(2 ** 50), "Out of memory"],
  [() => torch.nn.functional.crossEntropy(matrix(), torch.tensor([0, 1])), "call long() on the tensor"],
  [() => torch.nn.functional.embedding(torch.tensor([0]), matrix()), "call long() on the tensor"],
  [() => matrix().gather(0, torch.tensor([[0]])), "call long() on the tensor"],
])("wrong call %# says what was expected and what came", (call, message) => {
  expect(call).toThrow(message);
});

test.skipIf(torch.cuda.isAvailable())("asking for CUDA without it says how to get it", () => {
  expect(() => matrix().to("cuda")).toThrow("setup --cuda");
  expect(() => torch.zeros([1], { device: "cuda" })).toThrow("setup --cuda");
});

test("JSON holds a tensor's values", () => {
  expect(JSON.stringify({ loss: torch.tensor(0.5), ids: torch.arange(2) })).toBe('{"loss":0.5,"ids":[0,1]}');
});

test("nothing public can move a tensor's storage", () => {
  const x = matrix();
  expect([x.resize_, x.set_, x.asStrided]).toEqual([undefined, undefined, undefined]);
  expect(() => torch.add(x, x, { out: torch.empty(0) })).toThrow('Unknown option "out"');
  expect(() => (x.data = matrix())).toThrow("data.copy_(");
});

describe("torch.ops.aten", () => {
  test("has the operators that are not public, by either spelling", () => {
    const x = matrix();
    torch.ops.aten._foreach_mul_([x], 2);
    expect(torch.ops.aten.asStrided(x, [2], [3]).toArray()).toEqual([2, 6]);
    expect(Object.keys(torch.ops.aten).length).toBeGreaterThan(1400);
  });

  test("has each overload by name", () => {
    const out = torch.empty(0);
    expect(torch.ops.aten.add.out(matrix(), matrix(), { out })).toBe(out);
    expect(out.shape).toEqual([2, 2]);
    expect(() => torch.ops.aten.sum.default(matrix(), 1)).toThrow("fit none");
  });
});

describe("indexing", () => {
  test("a slice is a view, and set() writes through it", () => {
    const x = torch.zeros(3, 2);
    x.get("1:").set([":", -1], [5, 6]).set(0, 7);
    expect(x.set(x.eq(0), -1).toArray()).toEqual([
      [-1, -1],
      [7, 7],
      [-1, 6],
    ]);
  });

  test("gradients flow through it", () => {
    const x = torch.ones(3, { requiresGrad: true });
    x.get([0, 0, 2]).sum().backward();
    expect(x.grad.toArray()).toEqual([2, 0, 1]);
  });

  test.each([
    [[2], "out of bounds"],
    [[[0, 2]], "out of bounds"],
    [[0, 0, 0], "too many indices"],
    [["::-1"], "greater than zero"],
    [["0.5:"], "Expected an index to be"],
    [[undefined], "Expected an index to be"],
    [[[0.5]], "all integers or all booleans"],
  ])("refuses %j", (indices, message) => {
    expect(() => matrix().get(...indices)).toThrow(message);
  });
});
