import { fullStateDict, fullyShard } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";

const [VOCABULARY, WIDTH, BATCH] = [7, 5, 6];

class Block extends nn.Module {
  norm = new nn.LayerNorm(WIDTH);
  experts = [new nn.Linear(WIDTH, WIDTH), new nn.Linear(WIDTH, WIDTH)];
  unused = new nn.Linear(WIDTH, 1);
  gain = new nn.Parameter(torch.tensor(0.5));

  constructor(readonly recomputes: boolean) {
    super();
  }

  /** Only the first sample of the whole batch takes the second expert, so that only one rank uses it. */
  forward(x, isFirst) {
    const mix = (input) => {
      const hidden = this.norm.forward(input);
      const output = this.experts[0].forward(hidden).tanh().mul(this.gain);
      return isFirst
        ? torch.cat([
            this.experts[1].forward(hidden.narrow(0, 0, 1)),
            output.narrow(0, 1, output.size(0) - 1),
          ])
        : output;
    };
    return x.add(this.recomputes ? torch.checkpoint(mix, x) : mix(x));
  }
}

/** No size divides evenly. Its head is tied to its embedding, two blocks share a weight, and one is frozen. */
export class Model extends nn.Module {
  embedding = new nn.Embedding(VOCABULARY, WIDTH);
  head = new nn.Linear(WIDTH, VOCABULARY);
  blocks;

  constructor(readonly recomputes?: "inside" | "outside") {
    super();
    this.blocks = [0, 1, 2].map(() => new Block(recomputes === "inside"));
    this.head.weight = this.embedding.weight;
    this.blocks[2].norm.weight = this.blocks[0].norm.weight;
    this.blocks[1].requiresGrad_(false);
    this.to("float64");
  }

  forward(tokens, isFirst) {
    let hidden = this.embedding.forward(tokens);
    for (const block of [...this.blocks, this.blocks[0]]) {
      const run = (x) => block.forward(x, isFirst);
      hidden = this.recomputes === "outside" ? torch.checkpoint(run, hidden) : run(hidden);
    }
    return this.head.forward(hidden);
  }
}

/** With no `group`, the plain model. Ranks start from other weights, which sharding is to replace with the first's. */
export function setUp(group, recomputes?) {
  torch.manualSeed(group?.rank ?? 0);
  const model = new Model(recomputes);
  if (group) for (const module of [...model.blocks, model]) fullyShard(module);
  return { model, optimizer: new optim.AdamW(model.parameters(), { lr: 0.05, weightDecay: 0.1 }) };
}

/** Each step accumulates two batches, and clips. Gives the gradients' norms, and then the weights. */
export async function train({ model, optimizer }, group, first, last) {
  const { rank = 0, worldSize = 1 } = group ?? {};
  const norms = [];
  for (let step = first; step < last; step++) {
    optimizer.zeroGrad();
    torch.manualSeed(step);
    for (const batch of torch.randint(VOCABULARY, [2, BATCH, 2]).unbind()) {
      const [tokens, labels] = batch.chunk(worldSize)[rank].unbind(1);
      torch.scope(() => nn.functional.crossEntropy(model.forward(tokens, rank === 0), labels).backward());
    }
    norms.push(nn.utils.clipGradNorm_(model.parameters(), 0.5, step % 2 ? Infinity : 2).item());
    optimizer.step();
  }
  const state = await fullStateDict(model);
  return {
    norms,
    keys: Object.keys(state),
    weights: Object.values(state).flatMap((tensor) => tensor.flatten().toArray()),
  };
}
