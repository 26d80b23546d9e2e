/** Divides a plain data set among clients. The same seed gives the same clients, on every rank. */
import { cat, Generator, isTensor, randperm, type Tensor } from "../../torch/index.js";
import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";
import { checkedLater, integerFrom } from "../../support/validation/checks.js";
import { readOptions, required } from "../../support/validation/options.js";
import { type Samples, toLabels, type User, type UserData } from "./user.js";

function countRows(data: UserData): number {
  const lengthOf = (name: string, samples: Samples | undefined) => {
    if (isTensor(samples)) return samples.size(0);
    if (Array.isArray(samples)) return samples.length;
    throw invalidArgument(name, "a Tensor or an array", samples);
  };
  const rows = lengthOf("the data's x", data?.x);
  const labels = data.y === undefined ? rows : lengthOf("the data's y", data.y);
  if (labels !== rows)
    throw invalidArgument("the number of labels", `${rows}, as of samples`, labels, RangeError);
  return rows;
}

function shuffled(length: number, seed: number): Tensor {
  return randperm(length, { generator: new Generator().manualSeed(seed) });
}

function toUsers({ x, y }: UserData, shares: Tensor[]): User[] {
  return shares.map((rows, index) => {
    const pick = (samples: Samples) =>
      isTensor(samples) ? samples.indexSelect(0, rows) : rows.toArray<number[]>().map((row) => samples[row]);
    return { id: String(index), numSamples: rows.numel(), read: () => ({ x: pick(x), y: y && pick(y) }) };
  });
}

/**
 * Gives each client an equal share of a data set's samples, at random.
 *
 * @param data The samples `x`, and their labels `y`.
 * @param options `numClients`, and a `seed`, which is 0 by default. The same seed gives the same clients on every
 *   rank.
 *
 * @example
 * const users = { train: () => splitIid({ x: images, y: labels }, { numClients: 100 }) };
 */
export function splitIid(data: UserData, options: { numClients: number; seed?: number }): User[] {
  const rows = countRows(data);
  const { numClients, seed = 0 } = readOptions("splitIid()", options, {
    numClients: required(integerFrom(1, rows)),
    seed: checkedLater,
  });
  return toUsers(data, shuffled(rows, seed).tensorSplit(numClients));
}

/**
 * Gives each client samples of only a few labels. It sorts the samples by label, cuts them into shards, and deals
 * those out at random.
 *
 * @param data The samples `x`, and their labels `y`.
 * @param options `numClients`; `shardsPerClient`, which is 2 by default; and a `seed`, which is 0 by default.
 *
 * @example
 * const users = { train: () => splitByLabel({ x: images, y: labels }, { numClients: 100 }) };
 */
export function splitByLabel(
  data: Required<UserData>,
  options: { numClients: number; shardsPerClient?: number; seed?: number },
): User[] {
  const rows = countRows(data);
  const {
    numClients,
    shardsPerClient = 2,
    seed = 0,
  } = readOptions("splitByLabel()", options, {
    numClients: required(integerFrom(1, rows)),
    shardsPerClient: checkedLater,
    seed: checkedLater,
  });
  checkInteger("shardsPerClient", shardsPerClient, 1, Math.floor(rows / numClients));
  if (data.y === undefined) throw invalidArgument("the data's y", "the labels to split by", data.y);

  const byLabel = toLabels(data.y).view(rows).argsort({ stable: true });
  const shards = byLabel.tensorSplit(numClients * shardsPerClient);
  const shardsOfClients = shuffled(shards.length, seed)
    .view(numClients, shardsPerClient)
    .toArray<number[][]>();
  return toUsers(
    data,
    shardsOfClients.map((hand) => cat(hand.map((shard) => shards[shard]!))),
  );
}
