import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { hasPython, python, requires } from "../helpers/python.js";
import { loading } from "./oracle/data.js";
import { functions } from "./oracle/functions.js";
import { snapTo } from "./oracle/harness.js";
import { layers } from "./oracle/layers.js";
import { losses } from "./oracle/losses.js";
import { optimizers } from "./oracle/optimizers.js";
import { sequences } from "./oracle/sequences.js";

const table = [...layers, ...sequences, ...losses, ...functions, ...optimizers, ...loading];
const peer = fileURLToPath(new URL("oracle/peer.py", import.meta.url));

requires(hasPython, "Python with PyTorch")("agrees with PyTorch", () => {
  let expected;

  beforeAll(() => {
    const input = JSON.stringify(table.map(([expression]) => expression));
    expected = JSON.parse(execFileSync(python, [peer], { input, encoding: "utf8", maxBuffer: 2 ** 28 }));
  });

  for (const [row, [expression, port]] of table.entries()) {
    test.for(["pytorch", "fastest"] as const)(`%s: ${expression.replaceAll("%", "%%")}`, (setting) => {
      torch.backends.cpu.setMatmul(setting);
      torch.manualSeed(0);
      expect(snapTo(expected[row], port())).toEqual(expected[row]);
    });
  }

  test("and would notice an error of one part in a thousand", () => {
    const row = table.findIndex(([expression]) => expression.startsWith("train("));
    torch.manualSeed(0);
    const result = table[row][1]();
    result.weights[0].data.mul_(1.001);
    expect(snapTo(expected[row], result)).not.toEqual(expected[row]);
  });

  test("for every class that nn, optim and data export", () => {
    const { nn, optim, data } = torch;
    const bases = ["Module", "Optimizer", "LRScheduler"];
    const notPyTorchs = ["TableDataset"];
    const classes = [nn, optim, optim.lrScheduler, data]
      .flatMap(Object.keys)
      .filter((name) => /^[A-Z]/.test(name));
    const untested = classes.filter(
      (name) => !table.some(([expression]) => expression.includes(`.${name}(`)),
    );
    expect(untested.toSorted()).toEqual([...bases, ...notPyTorchs].toSorted());
  });
});
