/** A process group's progress, in memory that the addon writes and the status thread reads. */
import { Kind } from "../addon/distributed-api.js";
import type { GroupActivity } from "../protocol/messages.js";

/** The layout is that of native/distributed/progress.hpp: a counter for collectives, and then one for transfers. */
const [FINISHED, KIND, PEER, COUNTER_LENGTH] = [0, 1, 2, 3];
const [IDLE, JOINING] = [-1, -2];

const nameOf = (kind: Kind) => Kind[kind].replace(/^./, (initial) => initial.toLowerCase());

export interface GroupProgress {
  id: string;
  ranks: readonly number[];
  counters: Int32Array;
}

/** Joining the group counts as its first collective. */
export function newProgress(id: string, ranks: readonly number[]): GroupProgress {
  const counters = new Int32Array(new SharedArrayBuffer(2 * COUNTER_LENGTH * Int32Array.BYTES_PER_ELEMENT));
  counters.set([0, JOINING, 0, 0, IDLE, 0]);
  return { id, ranks, counters };
}

export function markJoined({ counters }: GroupProgress): void {
  counters.set([1, IDLE]);
}

export function readProgress({ id, ranks, counters }: GroupProgress): GroupActivity {
  const [collectives, transfers] = [counters.slice(0, COUNTER_LENGTH), counters.slice(COUNTER_LENGTH)];
  const [finished, kind] = [collectives[FINISHED]!, collectives[KIND]!];
  const group = { id: `node/${id}`, ranks: [...ranks], started: finished, serial: finished };
  if (kind !== IDLE) {
    const joining = id.includes("/") ? "newGroup" : "initProcessGroup";
    return { ...group, started: finished + 1, running: kind === JOINING ? joining : nameOf(kind) };
  }
  if (transfers[KIND] === IDLE) return group;
  const peer = ranks[transfers[PEER]!];
  return { ...group, running: nameOf(transfers[KIND]!), peer, serial: transfers[FINISHED]! };
}
