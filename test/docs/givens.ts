const train = `declare function train(config?: { lr: number }): Promise<number>;`;

/** What a page's samples take for granted, as if it were the page's first sample. */
export const givens: Record<string, string> = {
  "docs/callables.md": `declare const distributor: import("torch-distributor").TorchDistributor;`,
  "docs/clusters.md": train,
  "docs/data.md": `
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { nn, type Tensor } from "torch-distributor/torch";
declare const files: string[];
declare const labels: number[];
declare function step(input: Tensor, label: Tensor): void;`,
  "docs/exported-models.md": `
type Tensor = import("torch-distributor/torch").Tensor;
declare const loader: Iterable<Record<string, Tensor>>;
declare const images: Tensor;
declare const labels: Tensor;`,
  "docs/kubernetes.md": train,
  "docs/launcher.md": `
declare function load(folder: string): Promise<number>;
declare function trainOneEpoch(): Promise<number>;
declare function saveToFolder(epoch: number): Promise<string>;`,
  "docs/remote.md": train,
  "docs/spark.md": `declare function step(...batch: import("torch-distributor/torch").Tensor[]): void;`,
  "docs/tensors.md": `
declare const model: import("torch-distributor/torch").nn.Module;
declare const tokens: import("torch-distributor/torch").Tensor;`,
  "docs/weights.md": `
declare const model: import("torch-distributor/torch").nn.Module;
declare const optimizer: import("torch-distributor/torch").optim.Optimizer;`,
  "docs/tune.md": `declare const options: import("torch-distributor/tune").TunerOptions<{ lr: number; width: number }>;`,
};
