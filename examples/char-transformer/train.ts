import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getCheckpoint, report } from "torch-distributor";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";
import { CharTransformer, context } from "./model.js";
import type { Corpus } from "./text.js";

const batchSize = 16;

type Parts = Record<string, Pick<optim.Optimizer, "stateDict" | "loadStateDict">>;

async function load(parts: Parts, folder: string): Promise<void> {
  for (const [name, part] of Object.entries(parts)) {
    part.loadStateDict(await torch.loadSafetensors(join(folder, `${name}.safetensors`)));
  }
}

async function save(parts: Parts, metrics: { step: number; loss: number }): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "char-transformer-"));
  try {
    for (const [name, part] of Object.entries(parts)) {
      await torch.saveSafetensors(join(folder, `${name}.safetensors`), part.stateDict());
    }
    await report(metrics, { checkpoint: folder });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Runs on each rank, from the latest checkpoint if there is one. Returns text in the style of the corpus. */
export async function train({ alphabet, tokens }: Corpus, steps: number, saveEvery: number): Promise<string> {
  const group = await initProcessGroup();
  const windows = torch.tensor(tokens).unfold(0, context + 1, 1);

  torch.manualSeed(0);
  const model = new CharTransformer(alphabet.length);
  const optimizer = new optim.AdamW(model.parameters());
  const scheduler = new optim.lrScheduler.OneCycleLR(optimizer, { maxLr: 0.01, totalSteps: steps });
  const checkpoint = getCheckpoint();
  if (checkpoint) await load({ model, optimizer, scheduler }, checkpoint);
  if (checkpoint) console.log(`resuming after step ${scheduler.lastEpoch}`);
  const parallel = new DistributedDataParallel(model);

  for (let step = scheduler.lastEpoch + 1; step <= steps; step++) {
    // A seed for each step and rank gives a resumed run the same batches and dropout as an unbroken one.
    torch.manualSeed(step * group.worldSize + group.rank);
    const batch = windows.indexSelect(0, torch.randint(windows.size(0), [batchSize])).long();
    const logits = parallel.forward(batch.narrow(1, 0, context));
    const loss = nn.functional.crossEntropy(logits.flatten(0, 1), batch.narrow(1, 1, context).flatten());
    optimizer.zeroGrad();
    loss.backward();
    nn.utils.clipGradNorm_(model.parameters(), 1);
    optimizer.step();
    scheduler.step();
    if (group.rank === 0 && (step % saveEvery === 0 || step === steps)) {
      await save({ model, optimizer, scheduler }, { step, loss: loss.item() });
    }
  }
  await group.destroy();

  torch.manualSeed(0);
  const sample = model.eval().generate([...tokens.subarray(0, 8)], 200);
  return sample.map((token) => alphabet[token]).join("");
}
