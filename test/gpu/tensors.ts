import { join } from "node:path";
import { inspect } from "node:util";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../helpers/folders.js";

const { nn, optim } = torch;
const GiB = 2 ** 30;

const distance = (a: torch.Tensor, b: torch.Tensor) => a.cpu().sub(b.cpu()).abs().max().item();
const flatten = (tensors: torch.Tensor[]) => torch.cat(tensors.map((each) => each.detach().flatten()));

/** The weights after some steps in float64, where cuDNN makes no use of TF32. */
function trained(
  device: torch.Device,
  [makeModel, shape]: [() => torch.nn.Module, number[]],
  makeOptimizer: (parameters: torch.Tensor[]) => torch.optim.Optimizer,
) {
  torch.manualSeed(0);
  const model = makeModel().to(device).to("float64");
  const optimizer = makeOptimizer(model.parameters());
  for (let step = 0; step < 5; step++) {
    optimizer.zeroGrad();
    const [output] = [model.forward(torch.randn(shape).to(device, "float64"))].flat();
    output.sub(1).square().mean().backward();
    nn.utils.clipGradNorm_(model.parameters(), 0.5);
    optimizer.step();
  }
  return flatten(model.parameters());
}

const models: Record<string, [() => torch.nn.Module, number[]]> = {
  convolution: [
    () =>
      new nn.Sequential(new nn.Conv2d(1, 4, 3), new nn.BatchNorm2d(4), new nn.ReLU(), new nn.MaxPool2d(2)),
    [4, 1, 10, 10],
  ],
  LSTM: [() => new nn.LSTM(3, 5, { numLayers: 2, bidirectional: true }), [6, 2, 3]],
  GRU: [() => new nn.GRU(3, 5), [6, 2, 3]],
  transformer: [() => new nn.TransformerEncoderLayer(8, 2, { dimFeedforward: 16, dropout: 0 }), [5, 2, 8]],
};

describe.skipIf(!torch.cuda.isAvailable())("on a GPU", () => {
  test("tensors move, compute, index, print and are read back", () => {
    const x = torch.tensor([1, 2, 3, 4], { shape: [2, 2], device: "cuda", requiresGrad: true });
    x.matmul(x).sum().backward();
    torch.cuda.synchronize();

    expect([x.device, x.grad!.device]).toEqual(["cuda:0", "cuda:0"]);
    expect(x.grad!.flatten().toArray()).toEqual([7, 11, 9, 13]);
    expect(x.get(x.gt(2)).toTypedArray()).toEqual(Float32Array.of(3, 4));
    expect(x.get([1], ":").sum().item()).toBe(7);
    expect(inspect(x)).toContain("cuda:0");
    expect(() => x.add(torch.ones(2))).toThrow("same device");
  });

  test.each(Object.keys(models))("%s trains as on the CPU", (name) => {
    const sgd = (parameters: torch.Tensor[]) => new optim.SGD(parameters, { lr: 0.1, momentum: 0.9 });
    const onGpu = trained("cuda", models[name]!, sgd);
    expect(onGpu.device).toBe("cuda:0");
    expect(distance(onGpu, trained("cpu", models[name]!, sgd))).toBeLessThan(1e-9);
  });

  test("a recurrent layer's weights share one block, as cuDNN wants, and are saved apart", async () => {
    const model = new nn.Sequential(new nn.LSTM(3, 5, 2));
    const before = flatten(model.parameters());
    model.to("cuda");
    const offsets = model.parameters().map((weight) => torch.ops.aten.sym_storage_offset(weight));
    expect(new Set(offsets).size).toBe(8);

    const file = join(temporaryFolder(), "lstm");
    await torch.saveSafetensors(file, model.stateDict());
    const loaded = new nn.Sequential(new nn.LSTM(3, 5, 2));
    loaded.loadStateDict(await torch.loadSafetensors(file));
    expect(flatten(loaded.parameters()).equal(before)).toBe(true);
  });

  test.each(["Adam", "AdamW", "Adamax"] as const)("%s steps as on the CPU", (name) => {
    const on = (device: torch.Device) =>
      trained(device, models.GRU!, (parameters) => new optim[name](parameters, { lr: 0.01 }));
    expect(distance(on("cuda"), on("cpu"))).toBeLessThan(1e-6);
  });

  test("an optimizer resumes exactly from a file", async () => {
    const folder = temporaryFolder();
    const start = () => {
      const model = new nn.Linear(4, 4).to("cuda");
      const optimizer = new optim.AdamW(model.parameters());
      const step = () => {
        optimizer.zeroGrad();
        model
          .forward(torch.ones([2, 4], { device: "cuda" }))
          .square()
          .sum()
          .backward();
        optimizer.step();
        return flatten(model.parameters());
      };
      return { model, optimizer, step };
    };
    const [first, second] = [start(), start()];
    first.step();
    for (const part of ["model", "optimizer"] as const) {
      await torch.saveSafetensors(join(folder, part), first[part].stateDict());
      second[part].loadStateDict(await torch.loadSafetensors(join(folder, part)));
    }

    expect(second.step().equal(first.step())).toBe(true);
    expect((await torch.loadSafetensors(join(folder, "model"), { device: "cuda" })).bias!.device).toBe(
      "cuda:0",
    );
  });

  test("seeds, generators and autocast apply", () => {
    const draw = (generator?: torch.Generator) => torch.randn([8], { device: "cuda", generator }).toArray();
    torch.manualSeed(3);
    const state = torch.cuda.getRngState();
    const first = draw();
    expect(draw()).not.toEqual(first);
    torch.cuda.setRngState(state);
    expect(draw()).toEqual(first);
    expect(draw(new torch.Generator({ device: "cuda" }).manualSeed(3))).toEqual(first);

    const x = torch.ones([2, 2], { device: "cuda" });
    expect(torch.autocast("cuda", () => x.matmul(x).dtype)).toBe("float16");
  });

  test("a loop that never yields can drop more than any GPU holds", () => {
    let total = 0;
    for (let step = 0; step < 2000; step++)
      total += torch
        .ones([GiB / 4], { device: "cuda" })
        .get(0)
        .item();
    expect(total).toBe(2000);
  });

  test("when memory runs out, dropped tensors are collected and the call is tried again", () => {
    const block = () => torch.empty([GiB], { device: "cuda", dtype: "uint8" });
    const fill = () => {
      const held: torch.Tensor[] = [];
      expect(() => {
        for (;;) held.push(block());
      }).toThrow(expect.objectContaining({ code: "ERR_OUT_OF_MEMORY" }));
      return held.length;
    };
    const blocks = fill();
    expect(blocks).toBeGreaterThan(0);
    torch.scope(() => expect(fill()).toBe(blocks));
  });
});
