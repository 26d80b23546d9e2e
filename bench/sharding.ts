// A transformer of 98 million parameters with AdamW: fullyShard beside our DDP and Python's FSDP2, and recomputation.

import { TorchDistributor } from "torch-distributor";
import * as torch from "torch-distributor/torch";
import { block, BLOCKS, kib, WIDTH } from "./sharding/model.js";
import { peerPython } from "./support/python.js";
import { takeTurns, typicalMs } from "./support/turns.js";

const NAMES = ["fullyShard", "our DDP", "Python's FSDP2"];
const mib = (kibibytes: number) => Math.round(kibibytes / 1024);

function launches(numProcesses: number) {
  const distributor = new TorchDistributor({ numProcesses, pythonPath: peerPython(), useGpu: false });
  const launch =
    (file: string, ...args: string[]) =>
    (address: string) =>
      distributor.run(new URL(`sharding/${file}`, import.meta.url), ...args, address);
  return [launch("rank.ts", "sharded"), launch("rank.ts", "ddp"), launch("peer.py")];
}

/** How far a step's peak lies above the weights and their gradients, on 8 × 256 tokens. */
function activationKiB(recomputes: boolean): number {
  const blocks = Array.from({ length: BLOCKS }, block);
  const step = (sequences: number, length: number) => {
    let hidden = torch.randn([sequences, length, WIDTH]);
    for (const each of blocks)
      hidden = recomputes ? torch.checkpoint((x) => each.forward(x), hidden) : each.forward(hidden);
    hidden.sum().backward();
  };
  step(1, 1);
  const before = kib("VmRSS");
  step(8, 256);
  return kib("VmHWM") - before;
}

function print(title: string, unit: string, values: number[]): void {
  console.log(title);
  const row = (value: number) => ({
    [unit]: Math.round(value),
    "fullyShard's, over it": +(values[0]! / value).toFixed(2),
  });
  console.table(Object.fromEntries(values.map((value, index) => [NAMES[index], row(value)])));
}

export default async function benchSharding(): Promise<void> {
  const turns = await takeTurns("transformer", 1, launches(2), { rounds: 6 });
  print("A step on 2 ranks", "ms", turns.map(typicalMs));

  // One job at a time, since all would not fit.
  const peaks = [];
  for (const launch of launches(4)) {
    const [own] = await takeTurns("transformer", 3, [launch], { rounds: 1, ranks: 4 });
    peaks.push(mib(own![0]!.peakKiB));
  }
  print("A rank's peak memory above an idle rank's, on 4 ranks", "MiB", peaks);

  const alone = new TorchDistributor({ useGpu: false });
  const [kept, recomputed] = [await alone.run(activationKiB, false), await alone.run(activationKiB, true)];
  console.log(
    `Activations of ${BLOCKS} blocks: ${mib(kept)} MiB, and ${mib(recomputed)} MiB with recomputation`,
  );
  console.log(`  a ratio of ${(recomputed / kept).toFixed(2)}`);
}
