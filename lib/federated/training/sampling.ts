import { rand, randint, randperm } from "../../torch/index.js";
import type { Settings } from "../config/settings.js";
import { seedFor } from "./random.js";

export interface Participant {
  /** The user's place in the training data. */
  index: number;
  /** Its update arrives a round late. */
  isStale: boolean;
}

/** The clients of one round, drawn without replacement. Every rank draws the same. */
export function sampleClients(settings: Settings, round: number, population: number): Participant[] {
  seedFor(settings.seed, "sample", round);
  const [fewest, most] = settings.clientsPerRound.map((count) => Math.min(count, population));
  const count = randint(fewest!, most! + 1, [1]).item();
  const indices = randperm(population).narrow(0, 0, count).toArray<number[]>();
  const draws = rand([count]).toArray<number[]>();
  return indices.map((index, place) => ({ index, isStale: draws[place]! < settings.staleChance }));
}

/** Gives out the items, the largest first, each to the rank that has the least so far. */
export function balance<Item>(
  items: readonly Item[],
  sizeOf: (item: Item) => number,
  ranks: number,
): Item[][] {
  const shares = Array.from({ length: ranks }, () => ({ items: [] as Item[], load: 0 }));
  for (const item of items.toSorted((a, b) => sizeOf(b) - sizeOf(a))) {
    const lightest = shares.reduce((best, share) => (share.load < best.load ? share : best));
    lightest.items.push(item);
    lightest.load += sizeOf(item);
  }
  return shares.map(({ items }) => items);
}
