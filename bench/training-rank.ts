// One rank of the Node side of training.ts. training_peer.py is its twin.

import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";

function makeModel(name: string): [model: nn.Sequential, shape: [number, ...number[]]] {
  if (name === "MLP") {
    const layers = [new nn.Linear(784, 256), new nn.ReLU(), new nn.Linear(256, 128), new nn.ReLU()];
    return [new nn.Sequential(...layers, new nn.Linear(128, 10)), [64, 784]];
  }
  const features = [new nn.Conv2d(1, 32, 3), new nn.ReLU(), new nn.Conv2d(32, 64, 3), new nn.ReLU()];
  const head = [new nn.Flatten(), new nn.Linear(9216, 128), new nn.ReLU(), new nn.Linear(128, 10)];
  return [new nn.Sequential(...features, new nn.MaxPool2d(2), ...head), [32, 1, 28, 28]];
}

function peakKiB(): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))![1]);
}

const [name, address] = process.argv.slice(2) as [string, string];
torch.setNumThreads(1);
const group = await initProcessGroup();
torch.manualSeed(group.rank);
const [module, shape] = makeModel(name);
const model = new DistributedDataParallel(module);
const optimizer = new optim.SGD(model.parameters(), { lr: 1e-4, momentum: 0.9 });
const [images, labels] = [torch.randn(shape), torch.randint(10, [shape[0]])];

const driver = connect(address);
for await (const line of createInterface(driver)) {
  group.barrierSync();
  const start = performance.now();
  let loss;
  for (let step = 0; step < Number(line); step++) {
    optimizer.zeroGrad();
    loss = nn.functional.crossEntropy(model.forward(images), labels);
    loss.backward();
    optimizer.step();
  }
  const stepMs = (performance.now() - start) / Number(line);
  driver.write(`${JSON.stringify({ stepMs, peakKiB: peakKiB(), loss: loss!.item() })}\n`);
}
await group.destroy();
