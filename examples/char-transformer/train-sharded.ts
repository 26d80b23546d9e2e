import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getCheckpoint, report } from "torch-distributor";
import { fullyShard, initProcessGroup, loadSharded, saveSharded } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";
import { CharTransformer, context } from "./model.js";
import type { Corpus } from "./text.js";

/** Of all ranks together. With that fixed, and no dropout, a run has the same losses on any number of ranks. */
const batchSize = 24;

/** As `train`, but each rank holds only its share of the model, and a run may resume on another number of ranks. */
export async function trainSharded(
  { alphabet, tokens }: Corpus,
  steps: number,
  saveEvery: number,
): Promise<string> {
  const group = await initProcessGroup();
  const windows = torch.tensor(tokens).unfold(0, context + 1, 1);

  torch.manualSeed(0);
  const model = new CharTransformer(alphabet.length, 0);
  for (const block of model.blocks) fullyShard(block);
  fullyShard(model);
  const optimizer = new optim.AdamW(model.parameters());
  const scheduler = new optim.lrScheduler.OneCycleLR(optimizer, { maxLr: 0.01, totalSteps: steps });
  const checkpoint = getCheckpoint();
  if (checkpoint) await loadSharded(checkpoint, { model, optimizer, scheduler });
  if (checkpoint) console.log(`resuming after step ${scheduler.lastEpoch}`);

  for (let step = scheduler.lastEpoch + 1; step <= steps; step++) {
    torch.manualSeed(step);
    const starts = torch.randint(windows.size(0), [batchSize]).tensorSplit(group.worldSize)[group.rank]!;
    const batch = windows.indexSelect(0, starts).long();
    const logits = model.forward(batch.narrow(1, 0, context));
    const loss = nn.functional
      .crossEntropy(logits.flatten(0, 1), batch.narrow(1, 1, context).flatten())
      .mul((batch.size(0) * group.worldSize) / batchSize); // some ranks may have one more sample than others
    optimizer.zeroGrad();
    loss.backward();
    nn.utils.clipGradNorm_(model.parameters(), 1);
    optimizer.step();
    scheduler.step();
    if (step % saveEvery !== 0 && step !== steps) continue;

    const average = loss.detach().clone();
    await group.allReduce(average, { op: "avg" });
    const folder = mkdtempSync(join(tmpdir(), "char-transformer-"));
    try {
      await saveSharded(folder, { model, optimizer, scheduler });
      await report({ step, loss: average }, { checkpoint: folder, sharded: true });
    } finally {
      rmSync(folder, { recursive: true });
    }
  }

  // Every rank takes part in each forward pass, so all draw the same text.
  torch.manualSeed(0);
  const sample = model.eval().generate([...tokens.subarray(0, 8)], 200);
  await group.destroy();
  return sample.map((token) => alphabet[token]).join("");
}
