import { statedPlace } from "../../rank/launchers.js";
import { checkInteger } from "../../support/validation/arguments.js";
import { Generator } from "../random.js";
import { flag, integer, optional, type Options, readSettings } from "../settings.js";
import { lengthOf, permutation, type Sampler, type Sized } from "./samplers.js";

interface World {
  rank: number;
  worldSize: number;
}

let defaultWorld: World | undefined;

/** Tells samplers the place of this process in the default process group, or that there is no group. */
export function setDefaultWorld(world: World | undefined): void {
  defaultWorld = world;
}

function currentWorld(): World {
  const { rank = 0, worldSize = 1 } = defaultWorld ?? statedPlace();
  return { rank, worldSize };
}

const settings = {
  numReplicas: optional<number>(integer(1, 1).check),
  rank: optional<number>(integer(0, 0).check),
  shuffle: flag(true),
  seed: integer(0),
  dropLast: flag(false),
};

/**
 * One rank's share of a data set's indices: the same as PyTorch's. Shares are equal, so the first few indices
 * are repeated to fill them, unless `dropLast` cuts the last few instead.
 */
export class DistributedSampler implements Sampler {
  readonly numReplicas: number;
  readonly rank: number;
  readonly shuffle: boolean;
  readonly seed: number;
  readonly dropLast: boolean;
  epoch = 0;

  constructor(
    readonly dataset: Sized,
    options?: Options<typeof settings>,
  ) {
    lengthOf(dataset);
    const { numReplicas, rank, shuffle, seed, dropLast } = readSettings("DistributedSampler", settings, [
      options,
    ]);
    this.numReplicas = numReplicas ?? currentWorld().worldSize;
    this.rank = rank ?? currentWorld().rank;
    checkInteger("numReplicas (by default WORLD_SIZE)", this.numReplicas, 1);
    checkInteger("rank (by default RANK)", this.rank, 0, this.numReplicas - 1);
    this.shuffle = shuffle;
    this.seed = seed;
    this.dropLast = dropLast;
  }

  get length(): number {
    return (this.dropLast ? Math.floor : Math.ceil)(this.dataset.length / this.numReplicas);
  }

  /** Call before each epoch, or they will all be shuffled alike. */
  setEpoch(epoch: number): void {
    checkInteger("epoch", epoch, 0);
    this.epoch = epoch;
  }

  [Symbol.iterator](): IterableIterator<number> {
    const total = this.dataset.length;
    const order = this.shuffle
      ? permutation(total, new Generator().manualSeed(this.seed + this.epoch))
      : null;
    return Array.from({ length: this.length }, (_, turn) => {
      const position = (this.rank + turn * this.numReplicas) % total;
      return order ? order[position]! : position;
    }).values();
  }
}
