import { join } from "node:path";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { inOwnProcess } from "../../helpers/memory.js";
import { collectWarnings } from "../../helpers/warnings.js";

const { nn } = torch;
const folder = temporaryFolder();

function pair(tied: boolean) {
  const [a, b] = [new nn.Linear(2, 2, { bias: false }), new nn.Linear(2, 2, { bias: false })];
  if (tied) b.weight = a.weight;
  return { a, b, model: new nn.Sequential({ a, b }) };
}

test.each([false, true])("tied weights load strictly from either name (assign: %s)", (assign) => {
  const weight = torch.randn(2, 2);
  for (const key of ["a.weight", "b.weight"]) {
    const { a, b, model } = pair(true);
    expect(model.loadStateDict({ [key]: weight }, { assign }).missingKeys).toEqual([]);
    expect([a.weight === b.weight, b.weight.equal(weight)]).toEqual([true, true]);
    expect(() => pair(false).model.loadStateDict({ [key]: weight }, { assign })).toThrow("Missing keys");
  }
  expect(() => pair(true).model.loadStateDict({}, { assign })).toThrow('"a.weight", "b.weight"');
});

test("a state whose tied weights differ gets a warning", () => {
  const warnings = collectWarnings();
  pair(true).model.loadStateDict({ "a.weight": torch.ones(2, 2), "b.weight": torch.ones(2, 2) });
  expect(warnings).toEqual([]);
  pair(true).model.loadStateDict(pair(false).model.stateDict());
  expect(warnings).toEqual([expect.stringContaining("are tied in the model, but differ")]);
});

test("a batch norm's state may lack its count of batches, as Python's may", () => {
  const { num_batches_tracked: _, ...old } = new nn.BatchNorm1d(2).stateDict();
  expect(new nn.BatchNorm1d(2).loadStateDict(old).missingKeys).toEqual([]);
});

test("assign takes the state's memory and dtype, keeps the parameters, and ties nothing", () => {
  const { a, b, model } = pair(false);
  const optimizer = new torch.optim.SGD(model.parameters(), { lr: 1 });
  model.forward(torch.ones(2)).sum().backward();
  b.requiresGrad_(false);
  const weight = torch.ones(2, 2, { dtype: "float64" });
  model.loadStateDict({ "a.weight": weight, "b.weight": weight }, { assign: true });
  model.forward(weight.get(0).clone()).sum().backward();
  optimizer.step();
  expect([a.weight, weight, b.weight].map((each) => each.get(0, 0).item())).toEqual([-1, -1, 1]);
  const integers = { "a.weight": weight.add(5), "b.weight": weight.long() };
  expect(() => model.loadStateDict(integers, { assign: true })).toThrow('"b.weight" is int64');
  expect(a.weight.get(0, 0).item()).toBe(-1);
});

test("with mmap and assign, a model and its loading take little more memory than the file", async () => {
  const path = join(folder, "model.pt");
  const [layers, width] = [32, 1024];
  const make = () => new nn.Sequential(...Array.from({ length: layers }, () => new nn.Linear(width, width)));
  await torch.scope(() => ({ saved: torch.save(make().stateDict(), path) })).saved;
  const growth = await inOwnProcess(async () => {
    new nn.Linear(2, 2).forward(torch.ones(2));
    const before = process.memoryUsage.rss();
    const model = make();
    model.loadStateDict(await torch.load(path, { mmap: true }), { assign: true });
    model.forward(torch.ones(width));
    return 1024 * process.resourceUsage().maxRSS - before;
  });
  expect(growth / (4 * layers * width ** 2)).toBeLessThan(1.2);
});
