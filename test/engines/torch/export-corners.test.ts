// The corners of the .pt2 format, each exported by PyTorch from a few lines of export/cases.py.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { packageRoot } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

requires(hasPython, "PyTorch")("an exported graph", () => {
  const folder = temporaryFolder();
  const load = (name) => torch.export.load(join(folder, `${name}.pt2`));
  beforeAll(() => {
    const env = { ...process.env, PYTHONPATH: join(packageRoot, "python") };
    execFileSync(python, [join(packageRoot, "test/engines/torch/export/cases.py"), folder], { env });
  }, 300_000);

  test.each(["scalars", "sizes", "regions", "branches", "lists", "values", "decomposed", "recurrent"])(
    "with %s gives Python's outputs, gradients and state, at another batch size",
    async (name) => {
      const { x, ...expected } = await torch.loadSafetensors(join(folder, `${name}.safetensors`));
      const model = await load(name);
      const outputs = [model.forward(x)].flat();
      const learnt = outputs.filter(({ requiresGrad }) => requiresGrad);
      torch
        .stack(learnt.map((output) => output.float().square().sum()))
        .sum()
        .backward();
      const found = Object.fromEntries([
        ...outputs.map((output, i) => [`output ${i}`, output]),
        ...model.namedParameters().flatMap(([key, { grad }]) => (grad ? [[`grad ${key}`, grad]] : [])),
        ...Object.entries(model.stateDict()).map(([key, value]) => [`state ${key}`, value]),
      ]);
      expect(Object.keys(found).sort()).toEqual(Object.keys(expected).sort());
      for (const [key, value] of Object.entries(expected)) {
        expect([key, found[key].dtype, found[key].shape]).toEqual([key, value.dtype, value.shape]);
        expect(torch.allclose(found[key], value, { atol: 1e-5, equalNan: true }), key).toBe(true);
      }
      expect([torch.isGradEnabled(), torch.isAutocastEnabled("cpu")]).toEqual([true, false]);
    },
  );

  test("takes and gives nested values, by position or by name", async () => {
    const model = await load("nested");
    const [a, b] = [torch.tensor([1, 2, 3]), torch.tensor([4, 5, 6])];
    for (const result of [
      model.forward({ b, a }, [a, b]),
      model.forward({ pair: [a, b], batch: { a, b }, power: 2 }),
    ]) {
      expect([result.total.toArray(), result[1].product.toArray(), result.rest.none]).toEqual([
        [5, 7, 9],
        [16, 100, 324],
        null,
      ]);
    }
    expect(() => model.forward({ a, b }, [a, b], { power: 3 })).toThrow(
      "power to be 2, which the export has fixed",
    );
    expect(() => model.forward({ a }, [a, b])).toThrow("batch.b to be a Tensor");
    expect(() => model.forward({ a, b }, [a])).toThrow("pair to be an array of 2");
  });

  test("refuses the sizes for which Python would have taken another branch", async () => {
    const model = await load("even");
    expect(
      model
        .forward(torch.zeros([6]))
        .sum()
        .item(),
    ).toBe(6);
    expect(() => model.forward(torch.zeros([5]))).toThrow(/holds only where .*x\.size\(\)\[0\] % 2.* is 5/);
  });

  test("holds sizes to their ranges and to each other", async () => {
    const model = await load("rows");
    const call = (x, y) => () => model.forward(torch.ones([x]), torch.ones([y])).toArray();
    expect(call(6, 3)()).toEqual([3, 3, 3]);
    expect(call(7, 3)).toThrow("Size 0 of x is 7, but this export needs it to be a multiple of 2");
    expect(call(4, 2)).toThrow("at least 6");
    expect(call(18, 9)).toThrow("at most 16");
    expect(call(8, 1)).toThrow("Size 0 of y is 1, but this export needs it to be 4, given size 0 of x");
  });

  test("with an operator of Python's is refused by its name", async () => {
    await expect(load("custom")).rejects.toThrow("the operator 'torch.ops.cases.twice.default'");
  });
});
