// Trains a classifier on a Parquet table, which Spark divides between two ranks.
//
//   python make_table.py /shared/points
//   npx tsx main.ts /shared/points spark://host:7077   # or "local[2]", on one machine
import { hostname } from "node:os";
import { getContext, TorchDistributor } from "torch-distributor";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import { data, manualSeed, nn, optim, type Tensor } from "torch-distributor/torch";

async function train({ epochs }: { epochs: number }) {
  const group = await initProcessGroup();
  const table = await data.TableDataset.open<{ features: Tensor; label: Tensor }>(getContext().dataFiles!);
  console.log(`${table.length} rows on ${hostname()}`);
  // These rows are this rank's alone, so there is no DistributedSampler.
  const loader = new data.DataLoader(table, { batchSize: 128, shuffle: true });

  manualSeed(0);
  const model = new DistributedDataParallel(
    new nn.Sequential(new nn.Linear(2, 32), new nn.ReLU(), new nn.Linear(32, 2)),
  );
  const optimizer = new optim.Adam(model.parameters(), { lr: 0.02 });

  let correct = 0;
  for (let epoch = 1; epoch <= epochs; epoch++) {
    correct = 0;
    // Shares can differ by a row, and so by a batch. With join(), a rank that has finished waits for the others.
    await model.join(async () => {
      for await (const { features, label } of loader) {
        optimizer.zeroGrad();
        const scores = model.forward(features.float());
        nn.functional.crossEntropy(scores, label).backward();
        optimizer.step();
        correct += scores.argmax(1).eq(label).sum().item();
      }
    });
  }
  await group.destroy();
  return correct / table.length;
}

const [path, master] = process.argv.slice(2);
if (!path) throw new Error("Usage: main.ts TABLE [MASTER]");

const distributor = new TorchDistributor({
  numProcesses: 2,
  cluster: { kind: "spark", master, dataFrame: { path } },
});
const accuracy = await distributor.run(train, { epochs: 3 });
console.log(`Accuracy: ${(100 * accuracy).toFixed(1)}% of rank 0's rows, in the last epoch`);
