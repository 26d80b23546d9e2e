// Tunes the job of mnist.ts: 8 trials of 2 ranks each, of which ASHA stops the weak ones early.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getCheckpoint, report } from "torch-distributor";
import { DistributedDataParallel, DistributedSampler, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { ASHAScheduler, gridSearch, loguniform, Tuner } from "torch-distributor/tune";
import { readMnist } from "./read-mnist.js";

const { data, nn, optim } = torch;
const EPOCHS = 4;
const VALIDATION_SIZE = 5000;

const scratch = mkdtempSync(join(tmpdir(), "tune-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

async function train({ lr, width }: { lr: number; width: number }) {
  const group = await initProcessGroup();
  // The sweep chooses by images held out of training, which leaves the test set for judging the winner.
  const [images, labels] = readMnist("train").tensors;
  const head = (x: torch.Tensor) => x.narrow(0, 0, VALIDATION_SIZE);
  const tail = (x: torch.Tensor) => x.narrow(0, VALIDATION_SIZE, x.shape[0]! - VALIDATION_SIZE);
  const dataset = new data.TensorDataset(tail(images), tail(labels));
  const sampler = new DistributedSampler(dataset);
  const loader = new data.DataLoader(dataset, { batchSize: 64, sampler });

  torch.manualSeed(0);
  const network = makeNetwork(width);
  const optimizer = new optim.SGD(network.parameters(), { lr, momentum: 0.9 });
  const scheduler = new optim.lrScheduler.CosineAnnealingLR(optimizer, EPOCHS);
  const parts = Object.entries({ network, optimizer, scheduler });
  const checkpoint = getCheckpoint();
  if (checkpoint) {
    for (const [name, part] of parts) part.loadStateDict(await torch.loadSafetensors(join(checkpoint, name)));
  }
  const model = new DistributedDataParallel(network);

  while (scheduler.lastEpoch < EPOCHS) {
    sampler.setEpoch(scheduler.lastEpoch);
    for (const [batch, targets] of loader) {
      optimizer.zeroGrad();
      nn.functional.crossEntropy(model.forward(batch), targets).backward();
      optimizer.step();
    }
    scheduler.step();
    if (group.rank !== 0) continue;

    const folder = join(scratch, String(process.pid));
    mkdirSync(folder, { recursive: true });
    for (const [name, part] of parts) await torch.saveSafetensors(join(folder, name), part.stateDict());
    await report({ eval: evaluate(network, head(images), head(labels)) }, { checkpoint: folder });
  }
  await group.destroy();
}

function makeNetwork(width: number) {
  return new nn.Sequential(new nn.Linear(784, width), new nn.ReLU(), new nn.Linear(width, 10));
}

function evaluate(network: ReturnType<typeof makeNetwork>, images: torch.Tensor, labels: torch.Tensor) {
  const logits = torch.noGrad(() => network.forward(images));
  const accuracy = logits.argmax(1).eq(labels).float().mean().item();
  return { loss: nn.functional.crossEntropy(logits, labels).item(), accuracy };
}

const grid = await new Tuner(train, {
  paramSpace: { lr: loguniform(1e-3, 0.5), width: gridSearch([64, 256]) },
  numSamples: 4,
  seed: 0,
  metric: "eval/loss",
  mode: "min",
  scheduler: new ASHAScheduler({ maxT: EPOCHS, reductionFactor: 2 }),
  checkpointConfig: { numToKeep: 1 },
  storagePath: process.argv[2],
  distributor: { numProcesses: 2 },
}).fit();

const best = grid.getBestResult();
const network = makeNetwork(best.config.width);
network.loadStateDict(await torch.loadSafetensors(join(best.getBestCheckpoint(), "network")));
const { accuracy } = evaluate(network, ...readMnist("test").tensors);
console.log(`Best config: ${JSON.stringify(best.config)}\nTest accuracy: ${(100 * accuracy).toFixed(2)}%`);
console.log(`For the curves: npx torch-distributor results ${grid.experimentPath} --html sweep.html`);
