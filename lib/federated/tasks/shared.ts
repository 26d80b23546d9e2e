/** What the built-in tasks share. */
import { data, nn, type Tensor, tensor } from "../../torch/index.js";
import { toFeatures, toLabels, type UserData } from "../data/user.js";
import type { Split, TaskConfig } from "../task.js";

export type Labelled = [x: Tensor, y: Tensor];

export function lossAndAccuracy(logits: Tensor, labels: Tensor): { loss: Tensor; acc: Tensor } {
  return {
    loss: nn.functional.crossEntropy(logits, labels),
    acc: logits.argmax(1).eq(labels).float().mean(),
  };
}

/** A user's samples, each checked to hold as many numbers as `shape` and given that shape. */
export function labelledSamples({ x, y }: UserData, shape: number[]): data.TensorDataset<Labelled> {
  const features = toFeatures(x);
  const [rows, ...found] = features.shape;
  const sizes = (dims: number[]) => dims.filter((size) => size !== 1).join();
  const isFlat = sizes(found) === String(shape.reduce((count, size) => count * size));
  if (!isFlat && sizes(found) !== sizes(shape)) {
    throw new RangeError(`Its samples have the shape [${found.join(", ")}], not [${shape.join(", ")}].`);
  }
  return new data.TensorDataset(features.reshape([rows!, ...shape]), toLabels(y).reshape([rows!]));
}

/** Rows of token ids as one tensor, with the short ones filled up. */
export function padded(rows: number[][], filler: number): Tensor {
  const width = rows.reduce((longest, row) => Math.max(longest, row.length), 0);
  const ids = new Int32Array(rows.length * width).fill(filler);
  rows.forEach((row, index) => ids.set(row, index * width));
  return tensor(ids, { shape: [rows.length, width], dtype: "int64" });
}

export function forEachSplit<Value>(
  { data }: TaskConfig,
  read: (section: TaskConfig["data"][Split], split: Split) => Value,
): Record<Split, Value> {
  return { train: read(data.train, "train"), val: read(data.val, "val"), test: read(data.test, "test") };
}
