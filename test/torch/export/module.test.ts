// An exported model as a module. test/engines/torch/export*.test.ts compare it with Python.
import * as torch from "torch-distributor/torch";
import { nn } from "torch-distributor/torch";
import { expect, test } from "vitest";
import { addon } from "#lib/addon/addon.js";
import { collectAll } from "#lib/torch/memory.js";
import { quiet } from "../../helpers/sandbox.js";
import { collectWarnings } from "../../helpers/warnings.js";
import { edited, fixture } from "./files.js";

const loadBoth = () => torch.export.load(fixture("classifier"), { eval: fixture("classifier-eval") });
const images = torch.arange(80).view(5, 1, 4, 4).sin();

function twinOf(model) {
  const twin = new nn.Sequential({
    conv: new nn.Conv2d(1, 2, 3),
    batch_norm: new nn.BatchNorm2d(2),
    relu: new nn.ReLU(),
    flatten: new nn.Flatten(),
    dropout: new nn.Dropout(0.25),
    head: new nn.Linear(8, 2),
  });
  twin.loadStateDict(model.stateDict());
  return twin;
}

test("trains as the same layers of ours do, and eval() switches graphs over the same weights", async () => {
  const model = await loadBoth();
  const [found, expected] = [model, twinOf(model)].map((each) => {
    torch.manualSeed(1);
    const optimizer = new torch.optim.SGD(each.parameters(), { lr: 0.1 });
    return [true, true, false, true, false].map((mode) => {
      optimizer.zeroGrad();
      const loss = torch.scope(() => each.train(mode).forward(images).square().mean());
      loss.backward();
      optimizer.step();
      return loss.item();
    });
  });
  expect(found).toEqual(expected.map((loss) => expect.closeTo(loss, 5)));
  expect(model.batchNorm.numBatchesTracked.item()).toBe(3);
});

test("with one graph, the other mode is never entered in silence", async () => {
  const warnings = collectWarnings();
  const training = await torch.export.load(fixture("classifier"));
  expect(() => training.eval()).toThrow(/no graph for eval\(\).* its batch_norm.*\{ eval: /);
  expect(training.training).toBe(true);

  const evaluation = await torch.export.load(fixture("classifier-eval"));
  expect([evaluation.training, warnings]).toEqual([false, []]);
  evaluation.train();
  const plain = await edited(({ program }) => {
    for (const node of program.graph_module.graph.nodes.filter(({ target }) =>
      /batch_norm|dropout/.test(target),
    ))
      Object.assign(node, {
        target: "torch.ops.aten.relu.default",
        inputs: [{ ...node.inputs[0], name: "self" }],
      });
  });
  (await torch.export.load(plain)).eval();
  expect(warnings).toEqual([
    expect.stringContaining("exported in evaluation mode"),
    expect.stringContaining("has one graph"),
  ]);
});

test("refuses a pair of files that are swapped, or of different models", async () => {
  await expect(
    torch.export.load(fixture("classifier-eval"), { eval: fixture("classifier") }),
  ).rejects.toThrow("Swap them");
  const other = await edited(
    ({ program }) => (program.graph_module.signature.input_specs[0].parameter.parameter_name = "w"),
  );
  await expect(torch.export.load(fixture("classifier"), { eval: other })).rejects.toThrow(
    "has no parameter w of shape",
  );
});

test("travels in a closure and is copied, with both graphs and its frozen parameters", async () => {
  const model = await loadBoth();
  model.conv.requiresGrad_(false);
  const copy = nn.utils.deepCopy(model);
  const look = (it) => [
    it.eval().forward(images).toArray(),
    it.parameters().map(({ requiresGrad }) => requiresGrad),
  ];
  const expected = look(model);
  expect(await quiet().run(() => look(model))).toEqual(expected);
  torch.noGrad(() => model.head.bias.add_(1));
  expect(look(copy)).toEqual(expected);
  expect(look(model)).not.toEqual(expected);
});

test("follows a replaced tensor, to() and autocast", async () => {
  const model = (await loadBoth()).eval();
  expect(torch.autocast("cpu", () => model.forward(images)).dtype).toBe("bfloat16");
  model.head.weight = new nn.Parameter(torch.zeros([2, 8]));
  expect(model.to("float64").forward({ input: images.double() }).get(0).toArray()).toEqual(
    model.head.bias.toArray(),
  );
});

test("refuses the changes to a submodule that the graph would ignore", async () => {
  const model = await loadBoth();
  expect(() => model.head.forward(images)).toThrow("runs only as a whole");
  model.batchNorm.eval();
  expect(() => model.forward(images)).toThrow("batch_norm is in another mode");
  model.train().head = new nn.Linear(8, 2);
  expect(() => model.forward(images)).toThrow("head was replaced by a Linear");
});

test.each([
  [[torch.zeros([5, 1, 4, 6])], "Size 3 of input is 6, but this export needs it to be 4"],
  [
    [torch.zeros([1, 4, 4])],
    "4-dimensional floating-point tensor, as in the export (float32), but received float32[1, 4, 4]",
  ],
  [[images.long()], "but received int64[5, 1, 4, 4]"],
  [[], "Expected input to be a Tensor"],
  [[images, images], "forward() takes (input), but received 2 arguments"],
  [[{ input: images, mask: images }], "It was exported with input"],
  [[images, { input: images }], "received input twice"],
  [[images.double()], "It came from the exported model's conv"],
])("bad arguments are named (%#)", async (args, message) => {
  const model = await loadBoth();
  expect(() => model.forward(...args)).toThrow(message);
});

test("holds no intermediate value after a call, without waiting for a collection", async () => {
  const model = (await loadBoth()).eval();
  const many = torch.zeros([20_000, 1, 4, 4]);
  const before = collectAll();
  const logits = torch.noGrad(() => model.forward(many));
  expect(addon.heldBytes() - before).toBeLessThan(1.5 * 4 * logits.numel());
});
