import type { nn, Tensor } from "../torch/index.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { checkedLater, checkFunction } from "../support/validation/checks.js";
import { readOptions, required, type Rule } from "../support/validation/options.js";
import type { ConfigSection } from "./config/section.js";
import type { User, UserData } from "./data/user.js";

export type Split = "train" | "val" | "test";

/** One user's samples, ready for the model. A `TensorDataset` is one. */
export interface UserDataset<Batch extends Tensor[] = Tensor[]> {
  readonly length: number;
  getBatch(indices: readonly number[]): Batch;
}

/**
 * What a federated run trains, and on what. Draw random numbers from torch, which is seeded for each client and
 * round.
 *
 * @example
 * const task: FederatedTask<nn.Linear, [Tensor, Tensor]> = {
 *   model: () => new nn.Linear(784, 10),
 *   loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y),
 * };
 * await runFederated({ config: "config.yaml", task });
 */
export interface FederatedTask<Model extends nn.Module = nn.Module, Batch extends Tensor[] = Tensor[]> {
  /** Builds the model. Its floating-point tensors must share one dtype. */
  model(): Model | Promise<Model>;
  /** The mean loss of a batch. */
  loss(model: Model, batch: Batch): Tensor;
  /** Means over a batch, such as `{ acc }`. Include `loss` to save a second pass through the model. */
  metrics?(model: Model, batch: Batch): Record<string, number | Tensor>;
  /** The metrics that `best_model_criterion` may name, besides `loss`. The default is `{ acc: "max" }`. */
  goals?: Record<string, "min" | "max">;
  /** Turns a user's data into batches. By default they are `[x, y]`, as float32 and int64. */
  dataset?(data: UserData, split: Split): UserDataset<Batch>;
  /** How many samples a batch counts for. The default is its number of rows. */
  size?(batch: Batch): number;
  /** The users of each split for which the config names no file. */
  users?: Partial<Record<Split, () => User[] | Promise<User[]>>>;
}

/** The parts of the config that a task may read. */
export interface TaskConfig {
  /** `model_config`. */
  model: ConfigSection;
  /** The three sections under `data_config`. */
  data: Record<Split, ConfigSection>;
  /** Where a path under `dataPath` is, or `undefined` if nothing is there. What it finds is sent to a cluster. */
  findFile(path: string): string | undefined;
}

/** Makes a task from the config. It runs before any process starts and again on each rank, so keep it quick. */
export type TaskFactory = (config: TaskConfig) => FederatedTask | Promise<FederatedTask>;

const TASK_CHECKS: Record<keyof FederatedTask, Rule> = {
  model: required(checkFunction),
  loss: required(checkFunction),
  metrics: checkFunction,
  dataset: checkFunction,
  size: checkFunction,
  goals: checkedLater,
  users: checkedLater,
};

export function checkTask(task: unknown): asserts task is FederatedTask {
  if (typeof task !== "object" || task === null) {
    throw invalidArgument("the task", "a FederatedTask, or a function that makes one", task);
  }
  // An instance of a class may have fields of its own.
  const known = Object.keys(TASK_CHECKS).map((name) => [name, (task as Record<string, unknown>)[name]]);
  const fields: unknown = task.constructor === Object ? task : Object.fromEntries(known);
  readOptions("a task", fields, TASK_CHECKS, (name) => `the task's ${name}`);
}
