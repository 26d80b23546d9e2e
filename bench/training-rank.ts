// One rank of the Node side of training.ts. training_peer.py is its twin.

import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn } from "torch-distributor/torch";
import { makeTask } from "./training-models.js";

function peakKiB(): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))![1]);
}

const [name, address] = process.argv.slice(2) as [string, string];
torch.setNumThreads(1);
const group = await initProcessGroup();
torch.manualSeed(group.rank);
const { module, optimizer, inputs, labels } = makeTask(name);
const model = new DistributedDataParallel(module, { gradientAsBucketView: true });

const driver = connect(address);
for await (const line of createInterface(driver)) {
  group.barrierSync();
  const start = performance.now();
  let loss;
  for (let step = 0; step < Number(line); step++) {
    optimizer.zeroGrad();
    loss = nn.functional.crossEntropy(model.forward(inputs), labels);
    loss.backward();
    optimizer.step();
  }
  const stepMs = (performance.now() - start) / Number(line);
  driver.write(`${JSON.stringify({ stepMs, peakKiB: peakKiB(), loss: loss!.item() })}\n`);
}
await group.destroy();
