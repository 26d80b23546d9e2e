// A seeded sequence of operations, each checked against plain JavaScript. Every rank can compute every rank's input.

import { deepStrictEqual } from "node:assert";
import type { Data, ProcessGroup, ReduceOp } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";

const arrays = {
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};
const dtypes = [...Object.keys(arrays), "float16", "bfloat16", "bool"] as torch.DType[];
const kinds = [
  "allReduce",
  "reduce",
  "reduceScatter",
  "broadcast",
  "allGather",
  "gather",
  "scatter",
] as const;

const combiners: Record<ReduceOp, (a: number, b: number) => number> = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  product: (a, b) => a * b,
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  band: (a, b) => a & b,
  bor: (a, b) => a | b,
  bxor: (a, b) => a ^ b,
};

function hash(a: number, b: number): number {
  let mixed = Math.imul(a ^ 0x9e3779b9, 0x85ebca6b) ^ Math.imul(b + 1, 0xc2b2ae35);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x2c1b3c6d);
  return (mixed ^ (mixed >>> 13)) >>> 0;
}

const range = (length: number) => Array.from({ length }, (_, index) => index);

class Step {
  draws = 0;
  readonly dtype: torch.DType;
  readonly count: number;

  constructor(
    readonly group: ProcessGroup,
    readonly seed: number,
    readonly device: string,
  ) {
    this.dtype = this.pick(dtypes);
    this.count = this.draw(
      this.pick([
        1, 3, 10, 10, 10, 10, 30, 30, 300, 300, 300, 300, 300, 1500, 1500, 1500, 5000, 5000, 5000, 45_000,
      ]),
    );
  }

  /** The same on every rank. */
  draw(limit: number): number {
    return hash(this.seed, this.draws++) % limit;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.draw(items.length)]!;
  }

  /** Small integers, whose sums and products are exact in every dtype. */
  valuesOf(rank: number, count: number): number[] {
    const seed = hash(this.seed, rank + 1000);
    const [lowest, span] = this.dtype === "bool" ? [0, 2] : this.dtype.startsWith("u") ? [0, 4] : [-2, 5];
    return range(count).map((index) => lowest + (hash(seed, index) % span));
  }

  /** Each rank picks its own kind of buffer: a typed array at an offset, a tensor, or a strided view. */
  buffer(values: number[]): Data {
    const form = hash(this.seed + this.draws++, this.group.rank) % 3;
    const ArrayType = arrays[this.dtype as "int8"];
    if (form === 0 && ArrayType && this.device === "cpu") {
      const items = [0, ...values];
      return new ArrayType(this.dtype.endsWith("int64") ? (items.map(BigInt) as never) : items).subarray(1);
    }
    const items = form === 1 ? values.flatMap((value) => [value, 1]) : values;
    const tensor = torch.tensor(Float64Array.from(items)).to(this.dtype).to(this.device);
    return form === 1 ? tensor.view([values.length, 2]).select(1, 0) : tensor;
  }

  blank(count: number): Data {
    return this.buffer(range(count).fill(1));
  }

  pickOp(): ReduceOp {
    const extra: ReduceOp[] = this.dtype.includes("float") ? ["avg"] : ["band", "bor", "bxor"];
    return this.pick(["sum", "product", "min", "max", ...extra]);
  }

  reduced(op: ReduceOp, count: number): number[] {
    const inputs = range(this.group.worldSize).map((rank) => this.valuesOf(rank, count));
    const totals = range(count).map((index) => inputs.map((input) => input[index]!).reduce(combiners[op]));
    if (this.dtype === "bool") return totals.map((total) => Number(total !== 0));
    return op === "avg" ? totals.map((total) => total / this.group.worldSize) : totals;
  }
}

interface Planned {
  name: string;
  args: unknown[];
  output: Data;
  expected: number[];
}

function planCollective(step: Step): Planned {
  const { rank, worldSize, ranks } = step.group;
  const { count } = step;
  const [name, root, op] = [step.pick(kinds), step.draw(worldSize), step.pickOp()];
  const share = (values: number[]) => values.slice(rank * count, (rank + 1) * count);
  const everyones = () => range(worldSize).flatMap((from) => step.valuesOf(from, count));
  const ours = step.valuesOf(rank, count);
  const data = step.buffer(ours);
  const plan = (args: unknown[], expected: number[], output = data) => ({ name, args, output, expected });
  const dealt = () => step.buffer(step.valuesOf(rank, count * worldSize));

  switch (name) {
    case "allReduce":
      return plan([data, { op }], step.reduced(op, count));
    case "reduce":
      return plan([data, ranks[root], { op }], rank === root ? step.reduced(op, count) : ours);
    case "reduceScatter":
      return plan([data, dealt(), { op }], share(step.reduced(op, count * worldSize)));
    case "broadcast":
      return plan([data, ranks[root]], step.valuesOf(root, count));
    case "scatter":
      return plan(
        [data, rank === root ? dealt() : null, ranks[root]],
        share(step.valuesOf(root, count * worldSize)),
      );
    default: {
      if (name === "gather" && rank !== root) return plan([null, data, ranks[root]], ours);
      const output = step.blank(count * worldSize);
      return plan(name === "gather" ? [output, data, ranks[root]] : [output, data], everyones(), output);
    }
  }
}

function planAllToAll(step: Step): Planned {
  const { rank, worldSize } = step.group;
  const even = step.draw(2) === 0;
  const splits = range(worldSize).map(() =>
    range(worldSize).map(() => (even ? step.count : step.draw(step.count + 1))),
  );
  const total = (sizes: number[]) => sizes.reduce((a, b) => a + b, 0);
  const inputOf = (from: number) => step.valuesOf(from, total(splits[from]!));
  const expected = range(worldSize).flatMap((from) =>
    inputOf(from).slice(total(splits[from]!.slice(0, rank)), total(splits[from]!.slice(0, rank + 1))),
  );
  const output = step.blank(expected.length);
  const options = even ? {} : { inputSplits: splits[rank], outputSplits: splits.map((row) => row[rank]) };
  return { name: "allToAll", args: [output, step.buffer(inputOf(rank)), options], output, expected };
}

function planRing(step: Step): Planned[] {
  const { rank, worldSize, ranks } = step.group;
  const [distance, tag] = [1 + step.draw(worldSize - 1), step.draw(3)];
  const [from, to] = [(rank + worldSize - distance) % worldSize, (rank + distance) % worldSize];
  const ours = step.valuesOf(rank, step.count);
  const [sent, received] = [step.buffer(ours), step.blank(step.count)];
  return [
    {
      name: "recv",
      args: [received, ranks[from], { tag }],
      output: received,
      expected: step.valuesOf(from, step.count),
    },
    { name: "send", args: [sent, ranks[to], { tag }], output: sent, expected: ours },
  ];
}

function verify({ name, output, expected }: Planned, { seed, dtype }: Step): void {
  const actual = Array.from<number | bigint>(torch.isTensor(output) ? output.toTypedArray() : output).map(
    Number,
  );
  deepStrictEqual(actual.length, expected.length);
  // Only an average is inexact.
  const tolerance = dtype.endsWith("float16") ? 2 ** -7 : 2 ** -22;
  const wrong = expected.findIndex(
    (value, at) => !(Math.abs(actual[at]! - value) <= tolerance * Math.abs(value)),
  );
  if (wrong < 0) return;
  throw new Error(
    `${name} of ${dtype}, seed ${seed}: [${wrong}] is ${actual[wrong]}, not ${expected[wrong]}`,
  );
}

/** Each rank mixes Sync, awaited and unawaited calls in its own way. Gives the number of results checked. */
export async function runRandomSequence(group: ProcessGroup, seed: number, steps: number, device = "cpu") {
  const call = (name: string, args: unknown[]) =>
    Reflect.apply(group[name as "barrier"], group, args) as unknown;
  const checks: Promise<void>[] = [];
  for (let index = 0; index < steps; index++) {
    const step = new Step(group, hash(seed, index), device);
    const choice = step.draw(12);
    if (choice === 0) await call(step.pick(["barrier", "monitoredBarrier", "barrierSync"]), []);
    const isRing = choice === 1 && group.worldSize > 1;
    for (const planned of isRing
      ? planRing(step)
      : [choice < 4 ? planAllToAll(step) : planCollective(step)]) {
      const style = planned.name === "recv" ? 2 : hash(step.seed, group.rank) % 3;
      const done = Promise.resolve(call(planned.name + (style === 0 ? "Sync" : ""), planned.args));
      checks.push(done.then(() => verify(planned, step)));
      if (style === 1) await checks.at(-1);
    }
  }
  return (await Promise.all(checks)).length;
}
