// Fine-tunes the language model that export.py left in the working directory, on two ranks.

import { TorchDistributor } from "torch-distributor";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";

async function train({ steps, lr }: { steps: number; lr: number }) {
  const group = await initProcessGroup();
  const { tokens } = await torch.loadSafetensors("tokens.safetensors");
  const windows = tokens!.unfold(0, 64, 64);
  const [held, rest] = [windows.get(":8"), windows.get("8:")];

  const model = await torch.export.load("model.pt2", { eval: "model-eval.pt2" });
  const ddp = new DistributedDataParallel(model);
  const optimizer = new torch.optim.AdamW(model.parameters(), { lr });
  const validate = () =>
    torch.noGrad(() => model.eval().forward({ input_ids: held, labels: held }).loss.item());

  const before = validate();
  model.train();
  torch.manualSeed(group.rank);
  for (let step = 0; step < steps; step++) {
    const batch = rest.get(torch.randint(rest.size(0), [8]));
    optimizer.zeroGrad();
    ddp.forward({ input_ids: batch, labels: batch }).loss.backward();
    optimizer.step();
  }
  if (group.rank === 0) await torch.saveSafetensors("tuned.safetensors", model.stateDict());
  await group.destroy();
  return [before, validate()];
}

const options = { steps: 100, lr: Number(process.argv[2] ?? 3e-3) };
const [before, after] = await new TorchDistributor({ numProcesses: 2 }).run(train, options);
console.log(
  `Validation loss: ${before.toFixed(3)} before, ${after.toFixed(3)} after. Saved tuned.safetensors.`,
);
