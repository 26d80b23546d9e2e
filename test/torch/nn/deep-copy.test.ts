import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { collectWarnings } from "../../helpers/warnings.js";

const { nn } = torch;

test("a copy has its own Maps, and a plain tensor that requires a gradient still does", () => {
  const layer = new nn.Linear(1, 1);
  const model = Object.assign(new nn.Sequential(layer), {
    byName: new Map([["first", layer]]),
    offset: torch.zeros([1], { requiresGrad: true }),
  });
  const copy = nn.utils.deepCopy(model);
  expect([copy.children()[0], layer].indexOf(copy.byName.get("first"))).toBe(0);
  expect(copy.byName === model.byName).toBe(false);
  expect(copy.offset.requiresGrad).toBe(true);
});

test("#private members, which cannot be copied, are warned of", () => {
  class Scale extends nn.Module {
    readonly #factor = 2;
    forward(x: torch.Tensor) {
      return x.mul(this.#factor);
    }
  }
  const warnings = collectWarnings();
  nn.utils.deepCopy(new nn.Sequential(new nn.Linear(1, 1), new (class extends Scale {})(), new Scale()));
  expect(warnings).toEqual([expect.stringContaining("cannot copy the #private members of Scale")]);
});
