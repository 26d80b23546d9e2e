import { TorchDistributor } from "torch-distributor";
import { DistributedDataParallel, DistributedSampler, initProcessGroup } from "torch-distributor/distributed";
import { data, manualSeed, nn, noGrad, optim } from "torch-distributor/torch";
import { readMnist } from "./read-mnist.js";

async function train({ epochs, lr }: { epochs: number; lr: number }) {
  const group = await initProcessGroup();
  const dataset = readMnist("train");
  const sampler = new DistributedSampler(dataset);
  const loader = new data.DataLoader(dataset, { batchSize: 64, sampler });

  manualSeed(0);
  const model = new DistributedDataParallel(
    new nn.Sequential(new nn.Linear(784, 256), new nn.ReLU(), new nn.Linear(256, 10)),
  );
  const optimizer = new optim.SGD(model.parameters(), { lr, momentum: 0.9 });
  const scheduler = new optim.lrScheduler.CosineAnnealingLR(optimizer, epochs * loader.length);

  for (let epoch = 1; epoch <= epochs; epoch++) {
    sampler.setEpoch(epoch);
    let total = 0;
    for (const [images, labels] of loader) {
      optimizer.zeroGrad();
      const loss = nn.functional.crossEntropy(model.forward(images), labels);
      loss.backward(); // averages the gradients of all ranks
      optimizer.step();
      scheduler.step();
      total += loss.item();
    }
    console.log(`epoch ${epoch}/${epochs}: loss ${(total / loader.length).toFixed(4)}`);
  }
  await group.destroy();

  const [images, labels] = readMnist("test").tensors;
  return noGrad(() => model.module.forward(images).argmax(1).eq(labels).float().mean().item());
}

const accuracy = await new TorchDistributor({ numProcesses: 2 }).run(train, { epochs: 4, lr: 0.2 });
console.log(`Test accuracy: ${(100 * accuracy).toFixed(2)}%`);
