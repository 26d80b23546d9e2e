import { spawnSync } from "node:child_process";
import * as torch from "torch-distributor/torch";
import { afterEach, describe, expect, test } from "vitest";
import { packageRoot } from "../../helpers/sandbox.js";
import { draw, hasOurProducts, integers, restoreSettings, setMatmul, type Setting } from "./helpers.js";

const { aten } = torch.ops;

afterEach(restoreSettings);

function outcome(setting: Setting, call: () => torch.Tensor) {
  setMatmul(setting);
  torch.manualSeed(0);
  try {
    const result = call();
    return { dtype: result.dtype, stride: result.stride(), values: result.add(0).toArray() };
  } catch (error) {
    return { error: error.message };
  }
}

const layouts = [
  (batch, rows, columns) => integers(batch, rows, columns),
  (batch, rows, columns) => integers(batch, columns, rows).mT,
  (batch, rows, columns) =>
    integers(batch, rows + 1, columns + 3)
      .narrow(1, 1, rows)
      .narrow(2, 2, columns),
  (batch, rows, columns) => integers(columns, batch, rows).permute(1, 2, 0),
  (batch, rows, columns) =>
    integers(rows, columns, batch + 1)
      .narrow(2, 0, batch)
      .permute(2, 0, 1),
  (batch, rows, columns) => integers(columns).expand(batch, rows, columns),
  (batch, rows, columns) => integers(rows, 1).expand(batch, rows, columns),
  (batch, rows, columns) => integers().expand(batch, rows, columns),
  (batch, rows, columns) => integers(batch, rows + columns - 1).unfold(1, columns, 1),
];

test.for([1, 2])("products of any shape and layout are exact, on %i threads", (threads) => {
  const sizes = [4, 8, 9, 13, 16, 17, 33, 48, 49, 64, 65, 130, 290, 401, 800];
  for (let seed = 0; seed < 250 / threads ** 2; seed++) {
    torch.setNumThreads(1);
    torch.manualSeed(seed);
    const [m, n, k] = [draw(sizes), draw(sizes), draw(sizes)];
    const batch = m * n * k > 2e6 ? 1 : draw([1, 1, 2, 3]);
    const [left, right, addend] = [
      [m, k],
      [k, n],
      [m, n],
    ].map(([rows, columns]) => {
      const matrices = draw(layouts)(batch, rows, columns);
      return batch === 1 ? matrices.select(0, 0) : matrices;
    });
    const scales = { beta: draw([0, 1, -2]), alpha: draw([1, 0.5]) };
    const product = left.double().matmul(right.double());
    const sum = product.mul(scales.alpha).add(addend.double().mul(scales.beta));
    const [multiply, add] = batch === 1 ? ["mm", "addmm"] : ["bmm", "baddbmm"];
    const out = () => torch.full(product.shape, NaN);
    torch.setNumThreads(threads);
    const [actual, expected] = draw([
      () => [aten[multiply](left, right), product],
      () => [aten[multiply].out(left, right, { out: out() }), product],
      () => [aten[add](addend, left, right, scales), sum],
      () => [aten[add].out(addend, left, right, { ...scales, out: out() }), sum],
      () => [aten[`${add}_`](out().copy_(addend), left, right, scales), sum],
    ])();
    torch.setNumThreads(1);
    expect(actual.double().equal(expected), `seed ${seed}`).toBe(true);
  }
});

test("a few rows times a large matrix are exact", () => {
  const [left, right] = [integers(9, 700), integers(700, 700)];
  for (const matrix of [right, right.T]) {
    expect(left.mm(matrix).double().equal(left.double().mm(matrix.double()))).toBe(true);
  }
});

describe("the settings agree on", () => {
  const square = () => integers(20, 20);
  const stack = (count = 2) => integers(count, 20, 20);
  const nans = () => torch.full([20, 20], NaN);
  const holding = (value: number) => square().maskedFill_(torch.eye(20).flip(0).triu(17).bool(), value);
  const withSelf = (call) => () => call(square());

  test.for(
    Object.entries({
      "NaN and infinity": () => holding(NaN).mm(holding(Infinity)),
      "a NaN addend with beta 0": () => nans().addmm(square(), square(), { beta: 0 }),
      "a NaN destination with beta 0": () => nans().addmm_(square(), square(), { beta: 0 }),
      "NaN operands with alpha 0": () => square().addmm(nans(), nans(), { alpha: 0 }),
      "a bias": () => integers(20).addmm(square(), square()),
      "a column to add": () => integers(20, 1).addmm(square(), square()),
      "a number to add": () => integers().baddbmm(stack(), stack()),
      "one matrix to add to a batch": () => square().baddbmm(stack(), stack()),
      "no inner dimension": () => square().addmm(integers(20, 0), integers(0, 20)),
      "an empty batch": () => stack(0).bmm(stack(0)),
      "a lazily negated operand": () => aten._neg_view(square()).mm(square()),
      "a transposed destination": () => square().T.addmm_(square(), square()),
      "a destination to resize": () => aten.mm.out(square(), square(), { out: torch.empty([0]) }),
      "an operand as the addend": withSelf((self) => self.addmm(self, self.T)),
      "an operand as the destination": withSelf((self) => self.addmm_(self, square())),
      "the gradients": withSelf((self) => torch.autograd.grad(self.requiresGrad_().mm(self).sum(), self)[0]),
    }),
  )("%s", ([, call]) => {
    expect(outcome("pytorch", call)).toHaveProperty("values");
    expect(outcome("fastest", call)).toEqual(outcome("pytorch", call));
  });

  test.for(
    Object.entries({
      "inner sizes": () => square().mm(integers(21, 20)),
      "batch sizes": () => stack(2).bmm(stack(3)),
      dimensions: () => stack().mm(square()),
      dtypes: () => square().mm(square().double()),
      "the addend's dtype": () => square().double().addmm(square(), square()),
      "the addend's shape": () => integers(19).addmm(square(), square(), { beta: 0 }),
      "the addend's dimensions": () => stack(1).addmm(square(), square()),
      "a destination that would have to grow": () => integers(20).addmm_(square(), square()),
      "an expanded destination": () => integers(20).expand(20, 20).addmm_(square(), square()),
      "the destination's dtype": () => aten.mm.out(square(), square(), { out: square().double() }),
      "a scale beyond float32": () => square().addmm(square(), square(), { alpha: 1e300 }),
    }),
  )("the error for %s", ([, call]) => {
    expect(outcome("pytorch", call)).toHaveProperty("error");
    expect(outcome("fastest", call)).toEqual(outcome("pytorch", call));
  });
});

describe("the setting", () => {
  const longSum = () => torch.randn([32, 1000]).mm(torch.randn([1000, 16]));

  function runWith(setting: string) {
    const script = `import * as torch from "torch-distributor/torch";
      torch.setNumThreads(1);
      torch.manualSeed(0);
      console.log(JSON.stringify(torch.randn([32, 1000]).mm(torch.randn([1000, 16]))));`;
    const env = { ...process.env, TORCH_DISTRIBUTOR_MATMUL: setting };
    return spawnSync(process.execPath, ["--input-type=module", "-e", script], {
      cwd: packageRoot,
      env,
      encoding: "utf8",
    });
  }

  test("changes the rounding only on a processor that has our kernels", () => {
    const [ours, theirs] = [outcome("fastest", longSum), outcome("pytorch", longSum)];
    expect(JSON.stringify(ours) !== JSON.stringify(theirs)).toBe(hasOurProducts);
  });

  test.for(["fastest", "pytorch"] as const)("%s comes from the environment, with no warning", (setting) => {
    const { stdout, stderr } = runWith(setting);
    expect(stderr).toBe("");
    expect(JSON.parse(stdout)).toEqual(outcome(setting, longSum).values);
  });

  test("is refused if it is neither", () => {
    expect(() => setMatmul("mkl" as never)).toThrow(/"fastest".*"pytorch"/);
    expect(runWith("mkl").stderr).toContain(
      'TORCH_DISTRIBUTOR_MATMUL must be "fastest" or "pytorch", not "mkl".',
    );
  });
});
