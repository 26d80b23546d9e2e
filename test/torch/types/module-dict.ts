import { nn, type Tensor, tensor } from "torch-distributor/torch";

const mixed = new nn.ModuleDict({
  table: new nn.Embedding(4, 2),
  drop: new nn.Dropout(0.1),
  blocks: new nn.ModuleList([new nn.Linear(2, 2)]),
});
export const rows: Tensor = mixed.get("table").forward(tensor([1n]));
export const weight: nn.Parameter = mixed.table.weight;
export const width: number = mixed.blocks.at(0).outFeatures;
// @ts-expect-error: a Dropout has no weight
export const absent: unknown = mixed.get("drop").weight;
mixed.table = new nn.Embedding(8, 2);

export class Model extends nn.Module {
  parts = new nn.ModuleDict({ table: new nn.Embedding(4, 2), norm: new nn.LayerNorm(2) });

  forward(ids: Tensor): Tensor {
    return this.parts.norm.forward(this.parts.table.forward(ids));
  }
}

// A dict of one kind of layer takes any key.
const alike = new nn.ModuleDict({ a: new nn.Linear(1, 1) }).set("b", new nn.Linear(1, 1));
export const byAnyKey = (key: string): nn.Parameter => alike.get(key).weight;
export const named: nn.ModuleDict<nn.Linear> = alike;
export const loose: nn.ModuleDict = new nn.ModuleDict({ a: new nn.ReLU(), b: new nn.Linear(1, 1) });
export const explicit = new nn.ModuleDict<nn.Linear>({ a: new nn.Linear(1, 1) }).get("z").weight;
export const grown = new nn.ModuleDict({}).set("a", new nn.ReLU());
export const empty = new nn.ModuleDict().set("a", new nn.ReLU());
export const fromPairs = new nn.ModuleDict(new Map([["a", new nn.Linear(1, 1)]])).get("a").weight;
export const computed = new nn.ModuleDict(Object.fromEntries([["a", new nn.Linear(1, 1)]])).get("a").weight;
export const keysOf = (module: nn.Module): string[] => (module instanceof nn.ModuleDict ? module.keys() : []);

export class Heads extends nn.ModuleDict<nn.Linear> {
  first = () => this.get("a").weight;
}
export class Anything extends nn.ModuleDict {
  override get(key: string): nn.Module {
    return super.get(this.keyOf(key));
  }
}
