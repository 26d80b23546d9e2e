import { statedPlace } from "../../rank/launchers.js";
import { checkInteger } from "../../support/validation/arguments.js";
import { Generator } from "../random.js";
import { flag, integer, optional, type Options, readSettings } from "../settings.js";
import { permutation } from "./permutation.js";
import { orderByPiece, piecesOf } from "./pieces.js";
import { lengthOf, type Sampler, type Sized } from "./samplers.js";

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
  pad: flag(true),
};

/**
 * Gives each rank its own share of a data set, the same share as PyTorch's sampler does.
 *
 * To make the shares equal, it repeats the first few samples, or with `dropLast` leaves out the last few. With `pad:
 * false` each sample comes exactly once, so some ranks have one fewer. That suits evaluation.
 *
 * @param dataset Anything with a `length`.
 * @param options `shuffle` (true), `seed` (0), `dropLast` and `pad`. `rank` and `numReplicas` default to those of the
 *   process group, or else of the launcher.
 *
 * @example
 * const sampler = new DistributedSampler(dataset);
 * const loader = new data.DataLoader(dataset, { batchSize: 64, sampler });
 * for (let epoch = 0; epoch < 10; epoch++) {
 *   sampler.setEpoch(epoch);
 *   for (const [images] of loader) trainOn(images);
 * }
 */
export class DistributedSampler implements Sampler {
  readonly numReplicas: number;
  readonly rank: number;
  readonly shuffle: boolean;
  readonly seed: number;
  readonly dropLast: boolean;
  readonly pad: boolean;
  epoch = 0;

  constructor(
    readonly dataset: Sized,
    options?: Options<typeof settings>,
  ) {
    lengthOf(dataset);
    const { numReplicas, rank, shuffle, seed, dropLast, pad } = readSettings("DistributedSampler", settings, [
      options,
    ]);
    this.numReplicas = numReplicas ?? currentWorld().worldSize;
    this.rank = rank ?? currentWorld().rank;
    checkInteger("numReplicas (by default WORLD_SIZE)", this.numReplicas, 1);
    checkInteger("rank (by default RANK)", this.rank, 0, this.numReplicas - 1);
    this.shuffle = shuffle;
    this.seed = seed;
    this.dropLast = dropLast;
    this.pad = pad;
  }

  get length(): number {
    return shareOf(this, this.rank);
  }

  /** Call before each epoch, or they will all be shuffled alike. */
  setEpoch(epoch: number): void {
    checkInteger("epoch", epoch, 0);
    this.epoch = epoch;
  }

  [Symbol.iterator](): IterableIterator<number> {
    const total = this.dataset.length;
    const generator = this.shuffle ? new Generator().manualSeed(this.seed + this.epoch) : null;
    const pieces = piecesOf(this.dataset);
    if (pieces) {
      // Taking every nth index would have each rank read every piece.
      let first = 0;
      for (let rank = 0; rank < this.rank; rank++) first += shareOf(this, rank);
      return orderByPiece(pieces, generator, first, this.length);
    }
    const order = generator && permutation(total, generator);
    return Array.from({ length: this.length }, (_, turn) => {
      const position = (this.rank + turn * this.numReplicas) % total;
      return order ? order[position]! : position;
    }).values();
  }
}

function shareOf({ dataset, numReplicas, dropLast, pad }: DistributedSampler, rank: number): number {
  if (dropLast) return Math.floor(dataset.length / numReplicas);
  return Math.ceil(Math.max(dataset.length - (pad ? 0 : rank), 0) / numReplicas);
}
