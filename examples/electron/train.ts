import { report } from "torch-distributor";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import { manualSeed, nn, optim, randn } from "torch-distributor/torch";

/** Runs in each rank: fits a small network to a wave, and gives the last loss. */
export async function train(steps: number): Promise<number> {
  const group = await initProcessGroup();
  manualSeed(group.rank);
  const model = new DistributedDataParallel(
    new nn.Sequential(new nn.Linear(2, 64), new nn.Tanh(), new nn.Linear(64, 1)),
  );
  const optimizer = new optim.Adam(model.parameters(), { lr: 0.003 });

  let latest = NaN;
  for (let step = 0; step < steps; step++) {
    const points = randn([256, 2]);
    const heights = points.sum(1, { keepdim: true }).sin();
    optimizer.zeroGrad();
    const loss = nn.functional.mseLoss(model.forward(points), heights);
    loss.backward();
    optimizer.step();
    latest = loss.item();
    if (group.rank === 0 && step % 50 === 0) await report({ step, loss: latest });
  }
  await group.destroy();
  return latest;
}
