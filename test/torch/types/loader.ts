import { data, ones, stack, type Tensor } from "torch-distributor/torch";

const { DataLoader, Subset, TensorDataset } = data;
const read = async (index: number) => ones(1).mul(index);
const getBatch = async (indices: readonly number[]) => stack(await Promise.all(indices.map(read)));
const set = { length: 2, at: (index: number) => ones(1).mul(index), getBatch };

export const batched: Promise<Tensor>[] = [...new DataLoader(set, { batchSize: 2 })];
export const bothAsync: Promise<Tensor>[] = [...new DataLoader({ ...set, at: read })];
export const joined: Promise<Tensor>[] = [...new DataLoader({ length: 2, at: read })];
export const part: Promise<Tensor>[] = [...new DataLoader(new Subset(set, [0]))];
export const reshaped: { x: Tensor }[] = [...new DataLoader({ ...set, getBatch: () => ({ x: ones(1) }) })];
// @ts-expect-error: the batch must be awaited
export const unawaited: Tensor[] = [...new DataLoader(set)];

const pairs = new TensorDataset(ones(2), ones(2));
export const tensors: [Tensor, Tensor][] = [...new DataLoader(pairs)];
export const split: [Tensor, Tensor][] = [...new DataLoader(data.randomSplit(pairs, [1, 1])[0])];
export const plain: { id: Tensor }[] = [...new DataLoader(new Subset([{ id: 1 }], [0]))];
export const ofAny = (any: data.Dataset<number>): Tensor[] => [...new DataLoader(any)];
export const counted: number[] = [...new DataLoader(set, { collateFn: (samples) => samples.length })];
export const summed: Tensor[] = [...new DataLoader(pairs, { collateFn: (samples) => samples[0]![0].sum() })];
export const explicit = new DataLoader<[Tensor, Tensor]>(pairs, { shuffle: true });

declare const lines: AsyncIterable<{ id: bigint }>;
export async function loops(): Promise<Tensor[]> {
  for await (const batch of new DataLoader(set, { numWorkers: 2 })) return [batch];
  for await (const { id } of new DataLoader(lines, { batchSize: 2 })) return [id];
  for await (const ids of new DataLoader(lines, { collateFn: (rows) => rows.map(({ id }) => id) }))
    return ids.map((id) => ones(Number(id)));
  const table = await data.TableDataset.open<{ text: string; label: Tensor }>("a", {
    columns: ["text", "label"],
  });
  for await (const { text, label } of new DataLoader(table))
    return text.map((line) => label.add(line.length));
  for await (const { x } of new DataLoader(await data.TableDataset.open("a", { columns: ["x"] })))
    return [x!];
  return [];
}
