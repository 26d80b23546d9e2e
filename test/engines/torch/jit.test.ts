import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DistributedDataParallel } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { inOwnProcess, lateGrowth } from "../../helpers/memory.js";
import { onRanks } from "../../distributed/helpers/ranks.js";
import { hasPython, python, requires } from "../helpers/python.js";

function train(model: torch.nn.Module, x: torch.Tensor) {
  const optimizer = new torch.optim.SGD(model.parameters(), { lr: 0.1 });
  for (let step = 0; step < 5; step++) {
    optimizer.zeroGrad();
    model.forward(x).sub(x).square().mean().backward();
    optimizer.step();
  }
}

const distance = (a, b) => a.sub(b).abs().max().item();

requires(hasPython, "Python with PyTorch")("torch.jit.load()", () => {
  let folder, expected;
  const load = (name) => torch.jit.load(join(folder, name));

  beforeAll(async () => {
    folder = temporaryFolder();
    const script = fileURLToPath(new URL("exchange/script_models.py", import.meta.url));
    execFileSync(python, ["-W", "ignore", script, folder]);
    expected = await torch.loadSafetensors(join(folder, "expected.safetensors"));
  });

  test("trains and evaluates as in Python, with its keys, buffers and tied weights", async () => {
    const net = load("net.pt");
    train(net, expected.x);
    const { keys } = await torch.loadSafetensorsMetadata(join(folder, "expected.safetensors"));
    expect(Object.keys(net.stateDict())).toEqual(JSON.parse(keys));
    for (const [key, value] of Object.entries(net.stateDict())) {
      expect(distance(value, expected[key]), key).toBeLessThan(1e-5);
    }
    expect(net.head.weight).toBe(net.body[0].weight);
    expect([net.rowsSeen.item(), net.frozen.requiresGrad]).toEqual([40, false]);
    expect(distance(net.eval().forward(expected.x), expected.evaluated)).toBeLessThan(1e-5);
  });

  test("runs with a loaded state, another dtype and a replaced parameter", () => {
    const net = load("net.pt").eval();
    net.loadStateDict(expected, { strict: false });
    const output = net.to("float64").forward(expected.x.double());
    expect(distance(output, expected.evaluated)).toBeLessThan(1e-5);
    net.head.weight = new torch.nn.Parameter(torch.zeros(4, 4).double());
    expect(net.forward(expected.x.double()).countNonzero().item()).toBe(0);
    expect(() => (net.head = new torch.nn.Identity())).toThrow("read only");
  });

  test("deepCopy gives a model that trains as in Python, and leaves the original alone", () => {
    const net = load("net.pt");
    const before = Object.values(net.stateDict()).map((value) => value.toArray());
    const copy = torch.nn.utils.deepCopy(new torch.nn.Sequential(net)).children()[0];
    train(copy, expected.x);
    expect(Object.keys(copy.stateDict())).toEqual(Object.keys(net.stateDict()));
    for (const [key, value] of Object.entries(copy.stateDict())) {
      expect(distance(value, expected[key]), key).toBeLessThan(1e-5);
    }
    expect(copy.head.weight).toBe(copy.body[0].weight);
    expect(distance(copy.eval().forward(expected.x), expected.evaluated)).toBeLessThan(1e-5);
    expect([net.training, ...Object.values(net.stateDict()).map((value) => value.toArray())]).toEqual([
      true,
      ...before,
    ]);
  });

  test("a copy has its own attributes that are not tensors, and the exported methods", () => {
    const log = load("log.pt");
    log.forward(1);
    const copy = torch.nn.utils.deepCopy(log);
    expect([copy.forward(2), log.forward(3), copy.lastSeen()]).toEqual([[0, 1, 2], [0, 1, 3], 2]);
  });

  test("modules that are loaded or copied in a loop that never yields are freed", async () => {
    const path = join(folder, "wide.pt");
    const growth = await inOwnProcess(() => {
      const original = torch.jit.load(path);
      // Each has 4 MiB of weights, so either leak would add 600 MiB.
      return [
        lateGrowth(200, () => torch.jit.load(path)),
        lateGrowth(200, () => torch.nn.utils.deepCopy(original).forward(torch.ones([1024]))),
      ];
    });
    expect(Math.max(...growth)).toBeLessThan(60);
  });

  test("opens a frozen model, and says what is wrong with torch.save()'s file", () => {
    expect(distance(load("frozen.pt").forward(expected.x), expected.frozenOutput)).toBeLessThan(1e-6);
    expect(() => load("weights.pt")).toThrow("Open it with torch.load()");
  });

  test("passes tuples, lists and dicts in and out", () => {
    const model = load("containers.pt");
    const one = torch.ones(1, 2);
    const [{ total }, ...rest] = model.forward([one, 2], { extra: [one, one] });
    expect([total.toArray(), ...rest]).toEqual([[[4, 4]], [1, 2], "done"]);
    expect(model.forward([one, 0.5], { extra: [one] }, one)[0].total.toArray()).toEqual([[2.5, 2.5]]);

    const [{ rowSums, count }, rows] = model.summariseRows(new Map([[7, one]]));
    expect([rowSums.toArray(), count, [...rows.keys()]]).toEqual([[2], 3, [7]]);
  });

  test("words a wrong call, and passes on the script's own error", () => {
    const model = load("containers.pt");
    expect(() => model.forward([1, 2], {})).toThrow(
      "pair of forward() to be TorchScript's Tuple[Tensor, float]",
    );
    expect(() => model.summariseRows(new Map(), 1, 2)).toThrow("takes (rows, count)");
    expect(() => model.summariseRows(new Map(), 0)).toThrow("count must be positive");
  });

  test("trains under DistributedDataParallel as one process does on the joined batch", async () => {
    const [traced, net, { x }] = [join(folder, "traced.pt"), join(folder, "net.pt"), expected];
    const alone = torch.jit.load(traced);
    train(alone, x);

    const ranks = await onRanks(2, {}, (group) =>
      [traced, net].map((path) => {
        const model = torch.jit.load(path);
        train(new DistributedDataParallel(model), x.chunk(2)[group.rank]);
        return torch.cat(model.parameters().map((parameter) => parameter.detach().flatten()));
      }),
    );
    const weights = torch.cat(alone.parameters().map((parameter) => parameter.flatten()));
    expect(distance(ranks[0][0], weights)).toBeLessThan(1e-5);
    expect([0, 1].map((model) => distance(ranks[0][model], ranks[1][model]))).toEqual([0, 0]);
  });
});
