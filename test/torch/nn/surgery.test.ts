import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { collectWarnings } from "../../helpers/warnings.js";

const { nn } = torch;
const linear = (width = 2) => new nn.Linear(2, width);
const keysOf = (named) => named.map(([key]) => key);

class Net extends nn.Module {
  outProj = linear();
  logScale = new nn.Parameter(torch.zeros(1));
  runningMean = this.registerBuffer("runningMean", torch.zeros(1));
  runningVar = this.registerBuffer("running_var", torch.ones(1));
  hiddenLayers = [linear(), linear()];
  optionalHead = null;
  numHeads = 8;

  forward(input) {
    return this.outProj.forward(input);
  }
}

/** A module with these fields, of a class of its own, since a warning is given once for each class. */
function moduleWith(name: string, fields: object) {
  const { [name]: Class } = { [name]: class extends nn.Module {} };
  return Object.assign(new Class(), fields);
}

describe("a key replaces the field that has it", () => {
  test("for each child, in an array too", () => {
    const net = new Net();
    const keys = Object.keys(net.stateDict());
    for (const [key] of net.namedChildren()) net.addModule(key, linear(5));
    expect(net.forward(torch.ones(1, 2)).shape).toEqual([1, 5]);
    expect(net.hiddenLayers.map((layer) => layer.outFeatures)).toEqual([5, 5]);
    expect(Object.keys(net.stateDict())).toEqual(keys);
    expect(net.parameters()).toHaveLength(7);
  });

  test("for a parameter, and for a buffer in either spelling", () => {
    const net = new Net();
    const scale = net.registerParameter("log_scale", new nn.Parameter(torch.ones(1)));
    const mean = net.registerBuffer("running_mean", torch.ones(1), { persistent: false });
    const variance = net.registerBuffer("runningVar", torch.zeros(1));
    expect(net.logScale).toBe(scale);
    expect(net.runningMean).toBe(mean);
    expect(net.runningVar).toBe(variance);
    expect(keysOf(net.namedBuffers())).toEqual(["running_mean", "running_var"]);
    expect(net.stateDict()).not.toHaveProperty("running_mean");
  });

  test("in the built-in layers", () => {
    const gru = new nn.GRU(1, 1, { bias: false });
    gru.registerParameter("weight_ih_l0", new nn.Parameter(torch.zeros(3, 1)));
    expect(gru.forward(torch.ones(1, 1))[0].item()).toBe(0);
    const attention = new nn.MultiheadAttention(2, 1);
    expect(attention.addModule("out_proj", linear())).toBe(attention.outProj);
  });

  test("if that is null, but not if it is a setting", () => {
    const net = new Net();
    expect(net.addModule("optional_head", linear())).toBe(net.optionalHead);
    net.registerBuffer("num_heads", torch.ones(1));
    expect(net.numHeads).toBe(8);
    expect(keysOf(net.namedBuffers())).toContain("num_heads");
  });

  test("and a buffer that a parameter replaces is a buffer no more", () => {
    const net = new Net();
    net.registerParameter("running_mean", new nn.Parameter(torch.ones(1)));
    expect(keysOf(net.namedBuffers())).toEqual(["running_var"]);
  });

  test("while a container's keys are exact", () => {
    const dict = new nn.ModuleDict({ outProj: linear() }).set("out_proj", linear());
    expect(dict.keys()).toEqual(["outProj", "out_proj"]);
  });
});

describe("a container keeps the order of its adding", () => {
  test("when a Sequential of named layers is appended to", () => {
    const layers = new nn.Sequential({ widen: linear(3) }).append(new nn.Linear(3, 4));
    layers.addModule("last", new nn.Linear(4, 5));
    layers.addModule("widen", linear(3));
    for (const model of [layers, nn.utils.deepCopy(layers), new nn.Sequential(...layers.children())])
      expect(model.forward(torch.ones(2)).shape).toEqual([5]);
  });

  test("when a ModuleDict's keys are numbers", () => {
    expect(new nn.ModuleDict().set("16", linear()).set("8", linear()).keys()).toEqual(["16", "8"]);
  });

  test("and append() overwrites nothing", () => {
    const list = new nn.ModuleList([linear(1), linear(2)]);
    delete list[0];
    expect([...list.append(linear(3))].map((layer) => layer.outFeatures)).toEqual([2, 3]);
  });
});

describe("one warning is given", () => {
  test.each([
    ["Object", () => ({ a: linear() }), "Linear at heads[a]"],
    ["Map", () => new Map([["a", linear()]]), "Linear at heads[a]"],
    ["Set", () => new Set([linear()]), "Linear at heads[…]"],
    ["Nested", () => [[linear()]], "Linear at heads[0][0]"],
    ["Gap", () => [null, linear()], "Linear at heads[1]"],
    ["Blocks", () => [{ scale: new nn.Parameter(torch.ones(1)) }], "Parameter at heads[0][scale]"],
    ["Later", () => [linear(), { drop: new nn.Dropout() }], "Dropout at heads.1[drop]"],
  ])("for a layer that is out of sight: %s", (name, heads, place) => {
    const warnings = collectWarnings();
    const model = new nn.Sequential(moduleWith(name, { heads: heads() }));
    model.parameters();
    model.stateDict();
    expect(warnings).toEqual([expect.stringContaining(`${name} holds a ${place}, where it is not trained`)]);
  });

  test("for an assignment to a key, or to a negative index", () => {
    const warnings = collectWarnings();
    Object.assign(new Net(), { out_proj: linear() }).parameters();
    Object.assign(new nn.Sequential(linear()), { [-1]: linear() }).parameters();
    expect(warnings).toEqual([
      expect.stringContaining('Two fields of Net have the key "out_proj"'),
      expect.stringContaining("Assigning to [-1] added an item"),
    ]);
  });

  test("but none for an index of layers that are owned, or for data", () => {
    const warnings = collectWarnings();
    const [layer, cycle] = [linear(), {}];
    Object.assign(cycle, { a: cycle, b: cycle, c: cycle, d: cycle });
    const lazy = {
      get value() {
        throw new Error("A getter was run.");
      },
    };
    const inner = moduleWith("Quiet", { byName: new Map([["layer", layer]]), cycle, lazy });
    expect(new nn.Sequential(layer, inner, new Net(), new nn.Transformer(2, 1, 1, 1)).parameters()).toContain(
      layer.weight,
    );
    expect(warnings).toEqual([]);
  });
});
