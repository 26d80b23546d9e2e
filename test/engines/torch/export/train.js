import {
  DistributedDataParallel,
  fullStateDict,
  fullyShard,
  initProcessGroup,
} from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";

/** One rank of what peer.py's train() does. The model has travelled here from the test. */
export async function train(model, prefix, sharded = false) {
  torch.setNumThreads(1);
  const group = await initProcessGroup();
  const tensors = Object.entries(await torch.loadSafetensors(`${prefix}-batches.safetensors`));
  const batchAt = (place) =>
    Object.fromEntries(
      tensors.flatMap(([key, value]) => (key.startsWith(place) ? [[key.slice(place.length), value]] : [])),
    );
  const lossOf = (module, batch) =>
    batch.labels
      ? module.forward(batch).loss
      : torch.nn.functional.crossEntropy(module.forward(batch.x), batch.y);

  const blocks = model.namedModules().filter(([path]) => /(^|\.)(layers|h|blocks)\.\d+$|wte$/.test(path));
  if (sharded) for (const [, block] of blocks) fullyShard(block);
  const ddp = sharded ? fullyShard(model) : new DistributedDataParallel(model);
  const optimizer = batchAt("0/0/").labels
    ? new torch.optim.AdamW(model.parameters(), { lr: 1e-2 })
    : new torch.optim.SGD(model.parameters(), { lr: 1e-3, momentum: 0.9 });
  const losses = [];
  for (let step = 0; step < 10; step++) {
    optimizer.zeroGrad();
    torch.manualSeed(2 * step + group.rank);
    const loss = lossOf(ddp, batchAt(`${step}/${group.rank}/`));
    loss.backward();
    optimizer.step();
    losses.push(loss.item());
  }
  const state = await fullStateDict(model);
  if (group.rank === 0) await torch.saveSafetensors(`${prefix}-trained.safetensors`, state);
  const result = {
    numBlocks: blocks.length,
    losses: await group.allGatherObject(losses),
    evalLoss: lossOf(model.eval(), batchAt("eval/0/")).item(),
  };
  await group.destroy();
  return result;
}
