// One rank of the Node side of ../sharding.ts. peer.py is its twin.

import { connect } from "node:net";
import { createInterface } from "node:readline";
import { DistributedDataParallel, fullyShard, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";
import { block, BLOCKS, kib, VOCABULARY, WIDTH } from "./model.js";

const [mode, address] = process.argv.slice(2) as ["sharded" | "ddp", string];
torch.setNumThreads(1);
const group = await initProcessGroup();
const idleKiB = kib("VmRSS");

torch.manualSeed(0);
const shard = <Module extends nn.Module>(module: Module) =>
  mode === "sharded" ? fullyShard(module) : module;
const layers = [
  new nn.Embedding(VOCABULARY, WIDTH),
  ...Array.from({ length: BLOCKS }, () => shard(block())),
  new nn.Linear(WIDTH, VOCABULARY),
];
const plain = shard(new nn.Sequential(...layers));
const model = mode === "ddp" ? new DistributedDataParallel(plain, { gradientAsBucketView: true }) : plain;
const optimizer = new optim.AdamW(model.parameters(), { lr: 1e-5 });
torch.manualSeed(group.rank);
const [tokens, labels] = [torch.randint(VOCABULARY, [2, 128]), torch.randint(VOCABULARY, [256])];

const driver = connect(address);
for await (const line of createInterface(driver)) {
  group.barrierSync();
  const start = performance.now();
  let loss;
  for (let step = 0; step < Number(line); step++) {
    optimizer.zeroGrad();
    loss = nn.functional.crossEntropy((model.forward(tokens) as torch.Tensor).flatten(0, 1), labels);
    loss.backward();
    optimizer.step();
  }
  const stepMs = (performance.now() - start) / Number(line);
  driver.write(`${JSON.stringify({ stepMs, peakKiB: kib("VmHWM") - idleKiB, loss: loss!.item() })}\n`);
}
await group.destroy();
