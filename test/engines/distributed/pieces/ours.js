// Our side of ../pieces.test.ts, on 2 ranks. peer.py does the same, step by step.
import {
  DistributedDataParallel,
  fullyShard,
  functional,
  initProcessGroup,
  SyncBatchNorm,
} from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";

const flat = (...tensors) =>
  tensors.flatMap((each) => (Array.isArray(each) ? each : each.detach().flatten().toArray()));
const grads = (model) => model.parameters().map(({ grad }) => grad);

function network(seed, ...more) {
  torch.manualSeed(seed);
  return new nn.Sequential(
    new nn.Linear(3, 5),
    new nn.Dropout(),
    new nn.Tanh(),
    new nn.Linear(5, 3),
    ...more,
  );
}

class SplitAndSquare extends torch.autograd.Function {
  static forward(ctx, x, factor) {
    const [squared, order] = [x.square().mul(factor), x.argsort()];
    ctx.saveForBackward(x);
    ctx.markNonDifferentiable(order);
    ctx.factor = factor;
    return [squared, order, x.neg()];
  }

  static backward(ctx, ofSquared, _, ofNegated) {
    return [
      ofSquared
        .mul(ctx.savedTensors[0])
        .mul(2 * ctx.factor)
        .sub(ofNegated),
      null,
    ];
  }
}

function hooks() {
  const model = network(0);
  model.children()[0].registerForwardPreHook((_, [input]) => input.mul(2));
  model.children()[2].registerForwardHook((_, [input], output) => output.add(input));
  const x = torch.randn([4, 3], { requiresGrad: true });
  const y = torch.autocast("cpu", () => torch.checkpoint((input) => model.forward(input), x).float());
  y.registerHook((grad) => grad.clamp(-0.5, 0.5));
  SplitAndSquare.apply(y, 3)[0].sum().backward();
  return flat(y, x.grad, ...grads(model));
}

function collectives({ rank }) {
  torch.manualSeed(rank);
  const x = torch.randn([4, 2], { requiresGrad: true });
  const outputs = [functional.allReduce(x), functional.allGather(x), functional.reduceScatter(x.square())];
  torch
    .stack(outputs.map((output) => output.mul(torch.randn(output.shape)).sum()))
    .sum()
    .backward();
  return flat(...outputs, x.grad);
}

function syncBatchNorm(group) {
  torch.manualSeed(1);
  const norm = SyncBatchNorm.convertSyncBatchnorm(new nn.BatchNorm2d(3));
  const [x, weights] = [torch.randn([5, 3, 2, 2]).add(100), torch.randn([5, 3, 2, 2])].map(
    (each) => each.split([1, 4])[group.rank],
  );
  nn.init.normal_(norm.weight);
  const y = norm.forward(x.requiresGrad_());
  y.mul(weights).sum().backward();
  for (const grad of grads(norm)) group.allReduceSync(grad);
  return flat(y, x.grad, ...grads(norm), norm.runningMean, norm.runningVar, norm.eval().forward(x));
}

async function join({ rank }, findUnusedParameters) {
  const model = network(2, new nn.BatchNorm1d(3));
  const ddp = new DistributedDataParallel(model, { findUnusedParameters });
  const optimizer = new optim.SGD(ddp.parameters(), { lr: 0.1 });
  const pass = () =>
    ddp
      .forward(torch.randn([4, 3]))
      .sin()
      .sum()
      .backward();
  torch.manualSeed(rank);
  await ddp.join(async () => {
    for (let step = 0; step < 1 + 3 * rank; step++) {
      optimizer.zeroGrad();
      ddp.noSync(pass);
      pass();
      optimizer.step();
    }
  });
  return flat(...Object.values(model.stateDict()));
}

function gradScaler() {
  const [model, scales] = [network(3), []];
  const optimizer = new optim.SGD(model.parameters(), { lr: 0.1 });
  const scaler = new torch.amp.GradScaler("cpu", { initScale: 2 ** 17, growthInterval: 2 });
  for (let step = 0; step < 10; step++) {
    optimizer.zeroGrad();
    const loss = torch.autocast("cpu", { dtype: "float16" }, () =>
      model
        .forward(torch.randn([4, 3]))
        .float()
        .square()
        .sum(),
    );
    scaler.scale(loss).backward();
    scaler.unscale_(optimizer);
    nn.utils.clipGradNorm_(model.parameters(), 1);
    scaler.step(optimizer);
    scaler.update();
    scaler.loadStateDict(scaler.stateDict());
    scales.push(scaler.getScale());
  }
  return flat(scales, ...model.parameters());
}

function sharded({ rank }) {
  const model = network(4);
  for (const module of [model.children()[0], model]) fullyShard(module);
  const optimizer = new optim.AdamW(model.parameters(), { lr: 0.1 });
  torch.manualSeed(rank);
  for (let step = 0; step < 3; step++) {
    optimizer.zeroGrad();
    model
      .forward(torch.randn([4, 3]))
      .square()
      .sum()
      .backward();
    optimizer.step();
  }
  return flat(...model.parameters(), ...grads(model));
}

export async function runPieces() {
  const group = await initProcessGroup();
  return {
    "hooks, a custom function and recomputation": hooks(),
    "collectives with gradients": collectives(group),
    SyncBatchNorm: syncBatchNorm(group),
    "join 0": await join(group, false),
    "join 1": await join(group, true),
    GradScaler: gradScaler(),
    fullyShard: sharded(group),
  };
}
