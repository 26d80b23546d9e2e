/** The ranks' status in words, for a deadline's error, a notice and the `status` command. */
import { inspect } from "node:util";
import { nameRanks } from "../../../protocol/rank.js";
import { loadedRoot } from "../../../support/system/package.js";
import type { RankStatus } from "./status.js";

const MAX_NAMED = 8;

const capitalized = (text: string) => text[0]!.toUpperCase() + text.slice(1);
const isLibrary = (frame: string) =>
  /\/(node_modules|site-packages|lib\/python[\d.]+)\/|<anonymous>\)?$/.test(frame) ||
  [`${loadedRoot}/dist/`, `${loadedRoot}/python/`].some((folder) => frame.includes(folder));

function whereItIs({ pid, waitingIn, stack }: RankStatus): string {
  const frame = stack?.find((each) => !isLibrary(each)) ?? stack?.[0];
  if (frame) return `is at ${frame}`;
  if (waitingIn) return `is in ${waitingIn}`;
  if (pid === undefined) return "has exited, or its host is silent";
  return stack ? "runs no code, and awaits something" : "is in native code, or does not answer";
}

/** The ranks that others wait for. */
const awaitedIn = (ranks: RankStatus[]) => new Set(ranks.flatMap(({ waitingFor = [] }) => waitingFor));

/** Sentences on who waits for whom, and on where those are. Empty if nobody waits. */
export function describeWaits(ranks: RankStatus[]): string[] {
  const waiters = new Map<string, number[]>();
  for (const { rank, waitingIn, waitingFor = [] } of ranks) {
    if (waitingFor.length === 0) continue;
    const wait = `in ${waitingIn} for ${nameRanks(waitingFor, MAX_NAMED)}`;
    (waiters.get(wait) ?? waiters.set(wait, []).get(wait)!).push(rank);
  }
  const awaited = awaitedIn(ranks);
  return [
    ...[...waiters]
      .slice(0, MAX_NAMED)
      .map(([wait, who]) => `${nameRanks(who, MAX_NAMED)} ${who.length === 1 ? "waits" : "wait"} ${wait}.`),
    ...ranks
      .filter(({ rank }) => awaited.has(rank))
      .slice(0, MAX_NAMED)
      .map((status) => `rank ${status.rank} on ${status.host} ${whereItIs(status)}.`),
  ].map(capitalized);
}

function describeRank(status: RankStatus, maxFrames: number): string {
  const { rank, host, pid, lastReport, waitingIn, stack = [] } = status;
  const age = lastReport && Math.max(0, Math.round((Date.now() - lastReport.time) / 1000));
  const metrics =
    lastReport &&
    inspect(lastReport.metrics, { breakLength: Infinity, maxArrayLength: 8, maxStringLength: 80, depth: 1 });
  const doing = waitingIn ? `is in ${waitingIn}` : stack.length > 0 ? "is running" : whereItIs(status);
  return [
    `Rank ${rank} on ${host}${pid === undefined ? "" : `, pid ${pid},`} ${doing}.`,
    ...(lastReport ? [`  Its last report, ${age} s ago: ${metrics}`] : []),
    ...stack.slice(0, maxFrames).map((frame) => `    at ${frame}`),
  ].join("\n");
}

/** The waits, and then a paragraph for each rank. A `brief` text has a few, and first those that others wait for. */
export function describeRanks(ranks: RankStatus[], brief = false): string[] {
  const awaited = awaitedIn(ranks);
  const shown = brief
    ? ranks.toSorted((a, b) => Number(awaited.has(b.rank)) - Number(awaited.has(a.rank))).slice(0, MAX_NAMED)
    : ranks;
  return [...describeWaits(ranks), ...shown.map((status) => describeRank(status, brief ? 10 : Infinity))];
}
