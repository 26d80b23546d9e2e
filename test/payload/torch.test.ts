import * as torch from "torch-distributor/torch";
import { TorchDistributor } from "torch-distributor";
import { DistributedDataParallel, HashStore, initProcessGroup } from "torch-distributor/distributed";
import { describe, expect, test } from "vitest";
import { deserializeData, pack, serializeData } from "#lib/payload/index.js";
import { bytesOfTensor, tensorFromBytes } from "#lib/torch/bytes.js";
import { dtypes } from "#lib/torch/dtype.js";
import { elsewhere } from "./helpers/elsewhere.mjs";
import { Project, TSX } from "./helpers/project.js";

const { nn, optim } = torch;

describe("tensors", () => {
  test("of every dtype go and come back bit for bit", async () => {
    const tensors = Object.entries(dtypes).map(([dtype, { bytes }]) => {
      const data = Uint8Array.from({ length: 6 * bytes }, (_, i) => (dtype === "bool" ? i % 2 : 255 - i));
      return tensorFromBytes(data, dtype, [2, 3]);
    });
    const facts = (tensor) => [tensor.dtype, tensor.shape, bytesOfTensor(tensor)];
    expect((await elsewhere((given) => given, tensors)).map(facts)).toEqual(tensors.map(facts));
  });

  test("keep their values whatever their layout, and whether they require a gradient", () => {
    const x = torch.tensor([1, 2, 3, 4], { shape: [2, 2], requiresGrad: true });
    const originals = [x, x.t(), x.sum(), torch.zeros([0, 3]), torch.ones([1]).expand([3])];
    const facts = (tensor) => [tensor.shape, tensor.toArray(), tensor.requiresGrad];
    const copies = deserializeData(serializeData(originals));
    expect(copies.map(facts)).toEqual(originals.map(facts));
    expect(copies.every((tensor) => tensor.isLeaf)).toBe(true);
  });

  test("that are disposed or sparse are refused, with the way to them", () => {
    const batch = { x: torch.ones([1]) };
    batch.x.dispose();
    expect(() => pack({ train: () => batch })).toThrow(/a Tensor .* train → batch\.x\. .*not disposed/);
    expect(() => pack({ x: torch.ops.aten.toSparse(torch.ones([2])) })).toThrow("Send a dense tensor");
  });

  test("and operators go by reference under any name", async () => {
    const { linalg } = torch;
    const { aten } = torch.ops;
    const use = (activation, x) => [
      activation(x).toArray(),
      linalg.vectorNorm(x).item(),
      aten.neg(x).toArray(),
    ];
    expect(await elsewhere(use, torch.relu, torch.tensor([-3, 4]))).toEqual([[0, 4], 5, [3, -4]]);
  });
});

describe("modules", () => {
  class Tied extends nn.Module {
    encoder = new nn.Linear(2, 2);
    norm = new nn.BatchNorm1d(2);
    decoder = new nn.Linear(2, 2);

    constructor() {
      super();
      this.decoder.weight = this.encoder.weight;
      this.decoder.bias.requiresGrad = false;
    }

    forward(x) {
      return this.decoder.forward(this.norm.forward(this.encoder.forward(x)));
    }
  }
  const weightsOf = (model) =>
    Object.entries(model.stateDict()).map(([key, tensor]) => [key, [...tensor.toTypedArray()].map(Number)]);
  // A rank has fewer threads, and so sums in another order.
  const closeTo = (weights) =>
    weights.map(([key, values]) => [key, values.map((value) => expect.closeTo(value, 5))]);

  test("train on the ranks as they would have here, with their optimizer, and come back", async () => {
    const model = new Tied();
    const optimizer = new optim.SGD(model.parameters(), { lr: 0.1, momentum: 0.9 });
    const x = torch.randn([4, 2]);
    const step = () => {
      optimizer.zeroGrad();
      model.forward(x).pow(2).mean().backward();
      optimizer.step();
      return model;
    };
    step();
    const trained = await new TorchDistributor({ numProcesses: 2 }).runAll(step);
    expect(weightsOf(trained[0])).not.toEqual(closeTo(weightsOf(model)));
    step();
    for (const copy of trained) {
      expect(copy).toBeInstanceOf(Tied);
      expect(weightsOf(copy)).toEqual(closeTo(weightsOf(model)));
      expect(copy.decoder.weight).toBe(copy.encoder.weight);
      expect(copy.encoder.weight).toBeInstanceOf(nn.Parameter);
      expect([copy.decoder.weight.requiresGrad, copy.decoder.bias.requiresGrad]).toEqual([true, false]);
    }
  });

  const script = `
    const { nn } = torch;
    const model = new nn.Sequential(new nn.Linear(2, 1), new nn.ReLU());
    const grow = () => ({ wider: new nn.Sequential(model, head()), known: model instanceof torch.nn.Module });
    const show = ({ wider, known }) => [known, wider instanceof nn.Sequential, wider.forward(torch.ones([2])).shape];
    void new TorchDistributor().run(grow).then((result) => console.log("result" + ":", JSON.stringify(show(result))));
  `;

  test("travel from TypeScript that tsx compiles to CommonJS", async () => {
    const imports =
      'import { TorchDistributor } from "torch-distributor"; import * as torch from "torch-distributor/torch";';
    using project = new Project({
      "layers.ts":
        'import { nn } from "torch-distributor/torch"; export const head = () => new nn.Linear(1, 3);',
      "main.ts": `${imports} import { head } from "./layers"; ${script}`,
    });
    expect(await project.node([TSX, "main.ts"])).toEqual([true, true, [3]]);
  });

  test("travel from the REPL, where nothing shows that `torch` is an import", async () => {
    const input = `
      const { TorchDistributor } = require("torch-distributor");
      void import("torch-distributor/torch").then((torch) => { const head = () => new nn.Linear(1, 3); ${script} });
    `;
    using project = new Project({});
    expect(await project.node(["-i"], { input })).toEqual([true, true, [3]]);
  });
});

test("process groups, stores and DistributedDataParallel are refused with advice", async () => {
  const group = await initProcessGroup();
  try {
    const model = new DistributedDataParallel(new nn.Linear(1, 1));
    expect(() => pack({ train: () => group })).toThrow(
      /a ProcessGroup .* train → group\. Call initProcessGroup\(\)/,
    );
    expect(() => pack({ store: new HashStore() })).toThrow(/a HashStore .* Create the store inside/);
    expect(() => pack({ result: model })).toThrow(/a DistributedDataParallel .* Send its \.module/);
  } finally {
    await group.destroy();
  }
});
