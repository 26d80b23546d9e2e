import { data, type Device, isTensor, type Tensor } from "../../torch/index.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { readUsers } from "../data/read.js";
import { nameOf, toFeatures, toLabels, type User } from "../data/user.js";
import type { Experiment } from "../experiment.js";
import { asInputError, isInputError, markingErrors, rejectAsInputError } from "../input-errors.js";
import type { FederatedTask, Split, UserDataset } from "../task.js";
import { extrasOf } from "../tasks/built-in.js";
import { seedFor } from "./random.js";

/** The users of a split that have any samples. */
export async function loadUsers({ task, settings }: Experiment, split: Split): Promise<User[]> {
  const { file, exists } = settings.data[split];
  if (!exists) return [];
  seedFor(settings.seed, "users", split);
  const read = async () => (file === undefined ? task.users![split]!() : readUsers(file));
  // An error in a function of the user's own needs its stack trace.
  const users = await (file === undefined && !extrasOf(task) ? read() : read().catch(rejectAsInputError));
  if (
    !Array.isArray(users) ||
    !users.every((user) => typeof user?.read === "function" && user.numSamples >= 0)
  ) {
    throw invalidArgument(`the task's ${split} users`, "an array of { id, numSamples, read }", users);
  }
  const withSamples = users.filter(({ numSamples }) => numSamples > 0);
  if (withSamples.length === 0)
    throw asInputError(new RangeError(`No user in ${file ?? `the ${split} data`} has a sample.`));
  extrasOf(task)?.inspectUsers?.(withSamples, split);
  return withSamples;
}

/** Runs `work`, and names the user in whatever it throws. */
export function namingUser<Result>(task: FederatedTask, user: User, work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    const error = new Error(`${nameOf(user)}: ${cause instanceof Error ? cause.message : String(cause)}`, {
      cause,
    });
    // A built-in task runs no code of the user's, so what goes wrong in it comes from the data or the config.
    throw isInputError(cause) || extrasOf(task) ? asInputError(error) : error;
  }
}

export function datasetOf(task: FederatedTask, user: User, split: Split): UserDataset {
  const samples = user.file === undefined ? user.read() : markingErrors(() => user.read());
  return (
    task.dataset?.(samples, split) ??
    markingErrors(() => new data.TensorDataset(toFeatures(samples.x), toLabels(samples.y)))
  );
}

export function* batchesOf(
  dataset: UserDataset,
  order: number[],
  size: number,
  device: Device,
): Generator<Tensor[]> {
  for (let start = 0; start < order.length; start += size) {
    const batch = dataset.getBatch(order.slice(start, start + size));
    if (!Array.isArray(batch) || !batch.every(isTensor))
      throw invalidArgument("a batch", "an array of tensors", batch);
    yield device === "cpu" ? batch : batch.map((column) => column.to(device));
  }
}

export function sizeOf(task: FederatedTask, batch: Tensor[]): number {
  return task.size?.(batch) ?? batch[0]!.size(0);
}
