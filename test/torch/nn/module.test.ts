import { inspect } from "node:util";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";

const { nn } = torch;

class Model extends nn.Module {
  firstLayer = new nn.Linear(2, 2);
  logScale = new nn.Parameter(torch.zeros([1]));
  LayerNorm = new nn.LayerNorm(2);
  toQKV = [new nn.PReLU(), new nn.Dropout()];
  stepCount = this.registerBuffer("stepCount", torch.tensor(0n));
  cache = this.registerBuffer("cache", torch.ones([2]), { persistent: false });
  scratch = torch.ones([2]);
  words = ["not", "modules"];

  forward(input) {
    return this.LayerNorm.forward(this.firstLayer.forward(input)).mul(this.logScale.exp());
  }
}

const names = (entries) => entries.map(([name]) => name);
const values = (module) => Object.values(module.stateDict()).map((tensor) => tensor.toArray());

describe("a module's fields", () => {
  test("give PyTorch's keys in PyTorch's order", () => {
    expect(Object.keys(new Model().stateDict())).toEqual([
      "log_scale",
      "step_count",
      "first_layer.weight",
      "first_layer.bias",
      "LayerNorm.weight",
      "LayerNorm.bias",
      "to_qkv.0.weight",
    ]);
    expect(names(new Model().namedBuffers())).toEqual(["step_count", "cache"]);
    expect(names(new Model().namedModules())).toEqual([
      "",
      "first_layer",
      "LayerNorm",
      "to_qkv.0",
      "to_qkv.1",
    ]);
  });

  test("can keep their own spelling", () => {
    class Verbatim extends Model {
      keyOf(field) {
        return field;
      }
    }
    expect(Object.keys(new Verbatim().stateDict()).slice(0, 3)).toEqual([
      "logScale",
      "stepCount",
      "firstLayer.weight",
    ]);
  });

  test("follow reassignment, and a buffer stays a buffer", () => {
    const model = new Model();
    model.stepCount = torch.tensor(5n);
    model.firstLayer.bias = null;
    expect(model.stateDict().step_count.item()).toBe(5);
    expect(names(model.namedParameters())).not.toContain("first_layer.bias");
  });

  test("list a tied weight once as a parameter, and twice in the state", () => {
    const model = new nn.Sequential(new nn.Embedding(3, 2), new nn.Linear(2, 3, false));
    model[1].weight = model[0].weight;
    expect(names(model.namedParameters())).toEqual(["0.weight"]);
    expect(Object.keys(model.stateDict())).toEqual(["0.weight", "1.weight"]);

    const copy = nn.utils.deepCopy(model);
    expect(values(copy)).toEqual(values(model));
    nn.init.zeros_(copy[0].weight);
    expect(copy[1].weight.any().item()).toBe(false);
    expect(model[1].weight.any().item()).toBe(true);
  });

  test("may not lead back to the module", () => {
    const model = new Model();
    model.firstLayer.owner = model;
    expect(() => model.parameters()).toThrow('The module holds itself at "first_layer.owner"');
  });

  test.each(["forward", "training", "a.b", "", "__proto__"])("may not be registered as %j", (name) => {
    expect(() => new Model().addModule(name, new nn.ReLU())).toThrow("Expected the name to be");
  });
});

describe("loadStateDict", () => {
  test("copies into the parameters that an optimizer already holds", () => {
    const [source, target] = [new Model(), new Model()];
    const { weight } = target.firstLayer;
    expect(target.loadStateDict(source.stateDict())).toEqual({ missingKeys: [], unexpectedKeys: [] });
    expect(weight.toArray()).toEqual(source.firstLayer.weight.toArray());
  });

  test("names every misfit, and loads nothing", () => {
    const model = new Model();
    const before = values(model);
    const { log_scale: _, ...state } = new Model().stateDict();
    const load = () =>
      model.loadStateDict({ ...state, extra: torch.ones([1]), "LayerNorm.bias": torch.ones([1]) });
    expect(load).toThrow('"LayerNorm.bias" has shape [1] in the state, but [2] in the model.');
    expect(load).toThrow(/Missing keys: "log_scale".\n.*Unexpected keys: "extra"/);
    expect(values(model)).toEqual(before);
  });

  test("tells of a wrapper's prefix, where strict: false would load nothing", () => {
    const layer = new nn.Linear(1, 1);
    const wrapper = Object.assign(new (class extends nn.Module {})(), { module: layer });
    expect(() => layer.loadStateDict(wrapper.stateDict())).toThrow(/save ddp\.module\.stateDict\(\)\.$/);
    expect(() => wrapper.loadStateDict(layer.stateDict())).toThrow(/into this model's \.module\.$/);
    expect(() => layer.loadStateDict({ bias: layer.bias })).toThrow("Pass { strict: false }");
  });

  test("loads what matches when it is not strict", () => {
    const layer = new nn.Linear(1, 1);
    const keys = layer.loadStateDict({ bias: torch.tensor([7]), other: torch.ones([1]) }, { strict: false });
    expect(keys).toEqual({ missingKeys: ["weight"], unexpectedKeys: ["other"] });
    expect(layer.bias.item()).toBe(7);
  });

  test("refuses a promise that nobody awaited, even when it is not strict", () => {
    expect(() => new Model().loadStateDict(Promise.resolve({}), { strict: false })).toThrow(
      "an object of tensors",
    );
  });
});

test("train() and eval() reach every module", () => {
  const model = new Model().eval();
  expect(model.modules().map(({ training }) => training)).not.toContain(true);
  expect(model.train().toQKV[1].training).toBe(true);
});

test("to() converts parameters, gradients and float buffers in place", () => {
  const model = new Model();
  const { weight } = model.firstLayer;
  model
    .forward(torch.ones([1, 2]))
    .sum()
    .backward();
  model.to("float64");
  expect([weight, weight.grad, model.cache, model.stepCount].map(({ dtype }) => dtype)).toEqual([
    "float64",
    "float64",
    "float64",
    "int64",
  ]);
  expect(() => model.to("int32")).toThrow("floating-point");
});

test("zeroGrad() drops the gradients, or zeroes them", () => {
  const layer = new nn.Linear(1, 1);
  layer.forward(torch.ones([1])).backward();
  layer.zeroGrad({ setToNone: false });
  expect(layer.bias.grad.item()).toBe(0);
  layer.zeroGrad();
  expect(layer.bias.grad).toBeNull();
});

test("a layer that is made inside a scope outlives it", () => {
  let norm;
  torch.scope(() => void (norm = new nn.BatchNorm1d(2)));
  expect(norm.forward(torch.randn([3, 2])).shape).toEqual([3, 2]);
});

test("a module prints as a tree", () => {
  const model = new nn.Sequential({
    body: new nn.Sequential(new nn.Linear(3, 2)),
    squash: new nn.Softmax(1),
  });
  expect(inspect(model)).toBe(
    "Sequential(\n  (body): Sequential(\n    (0): Linear(inFeatures=3, outFeatures=2)\n  )\n  (squash): Softmax(dim=1)\n)",
  );
});

describe("containers", () => {
  test("Sequential runs a layer as often as it is listed", () => {
    const double = new nn.Linear(1, 1, false);
    nn.init.constant_(double.weight, 2);
    const model = new nn.Sequential(double, double).append(double);
    expect([model.length, model.parameters().length, model.forward(torch.ones([1])).item()]).toEqual([
      3, 1, 8,
    ]);
  });

  test("ModuleList and ModuleDict give their items back", () => {
    const [a, b] = [new nn.ReLU(), new nn.Tanh()];
    const list = new nn.ModuleList([a, b]);
    expect(list.at(-1)).toBe(b);
    expect([...list]).toEqual([a, b]);
    expect(() => list.at(2)).toThrow(RangeError);
    const dict = new nn.ModuleDict({ a }).set("b", b);
    expect([dict.keys(), dict.has("training")]).toEqual([["a", "b"], false]);
    expect(() => dict.get("c")).toThrow('There is no module "c" among ["a","b"].');
  });
});
