const train = `declare function train(config?: { lr: number }): Promise<number>;`;

const training = `
import * as torch from "torch-distributor/torch";
import { data, nn, optim, type Tensor } from "torch-distributor/torch";
declare class Block extends nn.Module { forward(x: Tensor): Tensor }
declare class Transformer extends Block { blocks: Block[] }
declare const model: Transformer;
declare const optimizer: optim.Optimizer;
declare const scheduler: optim.lrScheduler.StepLR;
declare const loader: Iterable<Tensor>;
declare const x: Tensor;
declare const folder: string;
declare const step: number;
declare function lossOf(batch: Tensor): Tensor;
declare function trainOn(batch: Tensor): void;`;

/** What the examples in doc comments take for granted. */
export const givensOfComments = `${training}
${train}
import { getCheckpoint, getContext, Job, report, TorchDistributor, TrainingError } from "torch-distributor";
import {
  DistributedDataParallel, DistributedSampler, FileStore, fullStateDict, fullyShard, functional, HashStore,
  initProcessGroup, loadSharded, PrefixStore, type ProcessGroup, saveSharded, type Store, SyncBatchNorm, TCPStore,
} from "torch-distributor/distributed";
import {
  type FederatedTask, readUsers, runFederated, splitByLabel, splitIid, type TaskFactory,
} from "torch-distributor/federated";
import { selectSpawner } from "torch-distributor/kubernetes";
import { decomposeGraph, RemoteExecutor } from "torch-distributor/remote";
import {
  ASHAScheduler, choice, gridSearch, lograndint, loguniform, qlograndint, qloguniform, qrandint, qrandn, quniform,
  randint, randn, type Result, ResultGrid, sampleFrom, Tuner, uniform,
} from "torch-distributor/tune";
declare const distributor: TorchDistributor;
declare const job: Job;
declare const id: string;
declare const group: ProcessGroup;
declare const store: Store;
declare const ddp: DistributedDataParallel<Transformer>;
declare const dataset: data.TensorDataset<[Tensor, Tensor]>;
declare const images: Tensor;
declare const labels: Tensor;
declare const executor: RemoteExecutor;
declare const grid: ResultGrid;
declare const result: Result;
declare function trainable(config: { lr: number }): Promise<void>;`;

/** What a page's samples take for granted, as if it were the page's first sample. */
export const givens: Record<string, string> = {
  "docs/autograd.md": training,
  "docs/callables.md": `declare const distributor: import("torch-distributor").TorchDistributor;`,
  "docs/checkpoints.md": `
declare function load(folder: string): Promise<number>;
declare function trainOneEpoch(): Promise<number>;
declare function saveToFolder(epoch: number): Promise<string>;`,
  "docs/clusters.md": train,
  "docs/data.md": `
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { nn, type Tensor } from "torch-distributor/torch";
declare const files: string[];
declare const labels: number[];
declare function step(input: Tensor, label: Tensor): void;`,
  "docs/distributed.md": `${training}
declare const embeddings: Tensor;
declare function contrastiveLoss(own: Tensor, all: Tensor): Tensor;`,
  "docs/exported-models.md": `
type Tensor = import("torch-distributor/torch").Tensor;
declare const loader: Iterable<Record<string, Tensor>>;
declare const images: Tensor;
declare const labels: Tensor;`,
  "docs/kubernetes.md": train,
  "docs/lost-hosts.md": `import { TorchDistributor } from "torch-distributor";`,
  "docs/remote.md": train,
  "docs/sharding.md": training,
  "docs/spark.md": `declare function step(...batch: import("torch-distributor/torch").Tensor[]): void;`,
  "docs/tensors.md": `
declare const model: import("torch-distributor/torch").nn.Module;
declare const tokens: import("torch-distributor/torch").Tensor;`,
  "docs/weights.md": `
declare const model: import("torch-distributor/torch").nn.Module;
declare const optimizer: import("torch-distributor/torch").optim.Optimizer;`,
  "docs/tune.md": `declare const options: import("torch-distributor/tune").TunerOptions<{ lr: number; width: number }>;`,
};
