import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";

describe("torch.tensor()", () => {
  test.each([
    [1, "float32", []],
    [[1, 2], "float32", [2]],
    [[[1n], [2n]], "int64", [2, 1]],
    [[true, false], "bool", [2]],
    [[1n, 0.5], "float32", [2]],
    [[], "float32", [0]],
    [[[], []], "float32", [2, 0]],
    [new Int16Array(3), "int16", [3]],
    [[new Float64Array(3), new Float64Array(3)], "float64", [2, 3]],
    [runInNewContext("new Int32Array(2)"), "int32", [2]],
  ])("%o is %s of shape %j", (data, dtype, shape) => {
    const made = torch.tensor(data);
    expect([made.dtype, made.shape]).toEqual([dtype, shape]);
  });

  test("copies both ways, and respects a typed array's offset", () => {
    const array = new Float32Array([1, 2, 3, 4, 5]).subarray(1);
    const made = torch.tensor(array, { shape: [2, -1] });
    array.fill(0);
    made.toTypedArray<Float32Array>().fill(0);
    expect(made.T.toArray()).toEqual([
      [2, 4],
      [3, 5],
    ]);
  });

  test("keeps every float64 and int64 exactly", () => {
    const doubles = fc.array(fc.double());
    const longs = fc.array(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }));
    fc.assert(
      fc.property(doubles, longs, (floats, integers) => {
        expect(torch.tensor(floats, { dtype: "float64" }).toArray()).toEqual(floats);
        expect([...torch.tensor(integers, { dtype: "int64" }).toTypedArray()]).toEqual(integers);
      }),
      { seed: 1 },
    );
  });

  const cycle: unknown[] = [];
  cycle.push(cycle);
  test.each([
    [[[1, 2], [3]], {}, "data[1] to be an array of length 2"],
    [[1, "2"], {}, "data[1] to be a number, bigint or boolean, but received '2'"],
    [[torch.ones([])], {}, "stack() joins tensors"],
    [cycle, {}, "nested deeper"],
    [[256], { dtype: "uint8" }, "within the range of uint8"],
    [[NaN], { dtype: "int64" }, "within the range of int64"],
    [[1, 2, 3], { shape: [2, -1] }, "holds 3 elements"],
    [[1], { dtype: "float" }, 'one of "bool"'],
    [[1], { requires_grad: true }, 'Did you mean "requiresGrad"?'],
  ])("refuses bad data %#", (data, options, message) => {
    expect(() => torch.tensor(data, options)).toThrow(message);
  });
});

describe("reading a tensor", () => {
  test("item() gives a number or a boolean, and never a rounded integer", () => {
    expect([torch.tensor([3n]).item(), torch.tensor(true).item()]).toEqual([3, true]);
    expect(() => torch.tensor(2n ** 53n + 1n).item()).toThrow("safe integers");
    expect(() => torch.tensor([2n ** 53n + 1n]).toArray()).toThrow("safe integers");
    expect(() => torch.ones(2).item()).toThrow("2 elements");
  });

  test.each(["float16", "bfloat16", "float8_e4m3fn"] as const)("%s is widened to float32", (dtype) => {
    expect(torch.tensor([1.5, -2], { dtype }).toTypedArray()).toEqual(new Float32Array([1.5, -2]));
  });

  test("toArray() refuses what would exhaust the heap", () => {
    expect(() =>
      torch
        .ones(1)
        .expand(2 ** 30)
        .toArray(),
    ).toThrow("toTypedArray()");
    expect(() => torch.ones(2 ** 30, 0).toArray()).toThrow("toTypedArray()");
  });

  test("sizes, strides and rows", () => {
    const x = torch.arange(6).view(2, 3);
    expect([x.size(), x.size(-1), x.ndim, x.dim(), x.numel(), x.T.stride()]).toEqual([
      [2, 3],
      3,
      2,
      2,
      6,
      [1, 3],
    ]);
    expect([...x].map((row) => row.toArray())).toEqual(x.toArray());
  });

  test("JavaScript's operators throw instead of giving NaN", () => {
    expect(() => torch.ones(1) < 2).toThrow("a.item()");
    expect(String(torch.ones(1))).toBe("tensor([1.])");
  });
});

test("to() takes a dtype, a device, a tensor or options, and copies only if it must", () => {
  const x = torch.zeros(2);
  const converted = [x.to("int8"), x.to("cpu", "float64"), x.to(x.long()), x.to({ dtype: "bool" }), x.half()];
  expect(converted.map(({ dtype }) => dtype)).toEqual(["int8", "float64", "int64", "bool", "float16"]);
  x.to("float32").add_(1);
  x.to({ copy: true }).add_(1);
  expect(x.toArray()).toEqual([1, 1]);
  expect(() => x.to("long")).toThrow('"int64"');
});

describe("console.log", () => {
  test.each([
    [torch.tensor(0.5), "tensor(0.5000)"],
    [torch.tensor([1, NaN, -20]), "tensor([  1.,  NaN, -20.])"],
    [torch.tensor([1e-6, 1]), "tensor([1.0000e-06, 1.0000e+00])"],
    [torch.tensor([true, false]), "tensor([ true, false])"],
    [torch.tensor([2n ** 62n]), "tensor([4611686018427387904], dtype: int64)"],
    [torch.zeros(2, 0), "tensor([], shape: [2, 0])"],
    [torch.complex(torch.ones(1), torch.full([1], -2)), "tensor([1.-2.j], dtype: complex64)"],
    [torch.eye(2, { requiresGrad: true }), "tensor([[1., 0.],\n        [0., 1.]], requiresGrad: true)"],
    [torch.ones([], { requiresGrad: true }).exp(), "tensor(2.7183, gradFn: ExpBackward0)"],
    [torch.arange(2000), "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape: [2000], dtype: int64)"],
  ])("case %#", (tensor, text) => {
    expect(inspect(tensor)).toBe(text);
  });

  test("reads only the edges of a huge tensor", () => {
    expect(inspect(torch.ones(1).expand(2 ** 20, 2 ** 20)).split("\n")).toHaveLength(7);
  });

  test("shows a disposed tensor", () => {
    const x = torch.ones(1);
    x.dispose();
    expect(inspect(x)).toBe("tensor(<disposed>)");
  });
});

describe("scope()", () => {
  test("disposes what it made, except what its result holds", () => {
    const outer = torch.ones(1);
    let temporary;
    const kept = torch.scope(() => {
      temporary = outer.add(1);
      return { list: [new Map([["sum", temporary.add(1)]])] };
    });
    expect([outer.item(), kept.list[0].get("sum").item()]).toEqual([1, 3]);
    expect(() => temporary.item()).toThrow("disposed");
  });

  test("hands an inner scope's result to the outer one, which cleans up after a throw", () => {
    let inner;
    const fail = () => {
      inner = torch.scope(() => torch.ones(1));
      throw new Error(`made ${inner.item()}`);
    };
    expect(() => torch.scope(fail)).toThrow("made 1");
    expect(() => inner.item()).toThrow("disposed");
  });

  test("refuses an async function", () => {
    expect(() => torch.scope(async () => {})).toThrow("synchronous");
  });
});
