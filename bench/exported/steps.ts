// The Node side of ../exported.ts. peer.py is its twin.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import * as torch from "torch-distributor/torch";

const kib = (field: string) =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync("/proc/self/status", "utf8"))![1]);

const folder = process.argv[2]!;
torch.setNumThreads(1);
const startKiB = kib("VmRSS");
const model = await torch.export.load(join(folder, "model.pt2"));
const batch = await torch.loadSafetensors(join(folder, "batch.safetensors"));
const optimizer = new torch.optim.SGD(model.parameters(), { lr: 1e-4, momentum: 0.9 });

for await (const line of createInterface(process.stdin)) {
  const start = performance.now();
  let loss!: torch.Tensor;
  for (let step = 0; step < Number(line); step++) {
    optimizer.zeroGrad();
    loss = model.forward(batch).loss as torch.Tensor;
    loss.backward();
    optimizer.step();
  }
  const stepMs = (performance.now() - start) / Number(line);
  console.log(JSON.stringify({ stepMs, loss: loss.item(), startKiB, peakKiB: kib("VmHWM") }));
}
