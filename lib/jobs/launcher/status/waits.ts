/** Works out who waits for whom, from what each rank says of its own process groups. */
import type { GroupActivity, RankActivity } from "../../../protocol/messages.js";

export interface Wait {
  call: string;
  missing: number[];
  /** The same for as long as the rank stays in this one call. */
  key: string;
}

type Activities = ReadonlyMap<number, RankActivity>;

/** Every member of a large group would otherwise go through all the others. */
type MissingCache = Map<string, number[]>;

function isBehind(other: GroupActivity | undefined, own: GroupActivity): boolean {
  if (own.started !== undefined && other?.started !== undefined) return other.started < own.started;
  return own.running !== undefined && other?.running === undefined;
}

function missingFrom(own: GroupActivity, activities: Activities, cache: MissingCache): number[] {
  if (own.peer !== undefined) return [own.peer];
  const key = `${own.id} ${own.started} ${own.running}`;
  const isMissing = (rank: number) => {
    const groups = activities.get(rank)?.groups ?? [];
    // A Node rank and a Python rank have different ids for the same group.
    const language = own.id.split("/")[0]!;
    const other = groups.find(({ id, running }) => id === own.id || (running && !id.startsWith(language)));
    return isBehind(other?.id === own.id ? other : other && { ...other, started: undefined }, own);
  };
  if (!cache.has(key)) cache.set(key, own.ranks.filter(isMissing));
  return cache.get(key)!;
}

/** For each rank that is in a collective. */
export function findWaits(activities: Activities): Map<number, Wait> {
  const cache: MissingCache = new Map();
  const waits = new Map<number, Wait>();
  for (const [rank, { groups }] of activities) {
    const candidates = groups
      .filter(({ running, mayBeWaiting }) => running ?? mayBeWaiting)
      .map((group) => ({ group, missing: missingFrom(group, activities, cache) }));
    const found =
      candidates.find(({ missing }) => missing.length > 0) ?? candidates.find(({ group }) => group.running);
    if (!found) continue;
    const { id, serial, running: call = "a collective" } = found.group;
    waits.set(rank, { call, missing: found.missing, key: `${id} ${call} ${serial}` });
  }
  return waits;
}
