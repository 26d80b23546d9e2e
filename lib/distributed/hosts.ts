// Connecting a group of Node ranks host by host. native/distributed/hierarchy.hpp says how data then travels, and
// what a rail is. The keys in the store are:
//
//   hostOf/N         The name of rank N's host.
//   host/H/          Where the ranks of host H meet, to share memory.
//   noSharedMemory   Set by a rank that could not.
//   hostsJoined/     Where all ranks meet after that.

import { hostname } from "node:os";
import { addon } from "../addon/addon.js";
import type { GroupParts, Membership, NativeTransport } from "../addon/distributed-api.js";
import { statedPlace } from "../rank/launchers.js";
import { join, type Rendezvous } from "./rendezvous.js";
import { PrefixStore } from "./stores/simple-stores.js";

/** Connects `members` on Gloo. Each such group within one process group has a `prefix` of its own. */
type ConnectGloo = (members: Membership, prefix: string) => Promise<NativeTransport>;

export type HostParts = Pick<GroupParts, "shm" | "gloo" | "rail" | "hosts">;

/** One of a launcher's nodes may be several containers, and several of its nodes may have one name. */
export async function announceHost({ store, members }: Rendezvous): Promise<void> {
  await store.set(`hostOf/${members.rank}`, `${hostname()}/${statedPlace().nodeRank ?? ""}`);
}

/**
 * The group's ranks on each host, once all members have come. Undefined if some rank wants plain Gloo, or if no host
 * has several.
 */
export async function findHosts({ store, members }: Rendezvous): Promise<number[][] | undefined> {
  const keys = members.ranks.map((_, rank) => `hostOf/${rank}`);
  if (!(await store.check(keys))) return undefined;
  const names = await Promise.all(keys.map(async (key) => String(await store.get(key))));
  const hosts = new Map(names.map((name): [string, number[]] => [name, []]));
  names.forEach((name, rank) => hosts.get(name)!.push(rank));
  return hosts.size < names.length ? [...hosts.values()] : undefined;
}

function subset({ rank, ranks }: Membership, chosen: number[]): Membership {
  return { rank: chosen.indexOf(rank), ranks: chosen.map((each) => ranks[each]!) };
}

/** Undefined, on every rank alike, if the ranks of some host cannot share memory. */
export async function connectHosts(
  rendezvous: Rendezvous,
  hosts: number[][],
  connectGloo: ConnectGloo,
): Promise<HostParts | undefined> {
  const { store, members } = rendezvous;
  const meet = (prefix: string, who: Membership, wantsSharedMemory: boolean) =>
    join({ ...rendezvous, store: new PrefixStore(prefix, store), members: who }, "hosts", wantsSharedMemory);
  const host = hosts.findIndex((ranks) => ranks.includes(members.rank));
  const local = subset(members, hosts[host]!);
  const { transport: shm } = await meet(`host/${host}`, local, true);
  if (hosts.length === 1) return shm ? { shm, gloo: null, rail: null, hosts: null } : undefined;

  let gloo: NativeTransport | null = null;
  try {
    if (!shm) await store.set("noSharedMemory", "1");
    await meet("hostsJoined", members, false);
    if (await store.check(["noSharedMemory"])) {
      addon.discardTransport(shm);
      return undefined;
    }
    gloo = await connectGloo(members, "cpu/");
    const inRail = hosts.flatMap((ranks) => ranks[local.rank] ?? []);
    const rail =
      inRail.length === hosts.length
        ? await connectGloo(subset(members, inRail), `rail/${local.rank}/`)
        : null;
    return { shm, gloo, rail, hosts };
  } catch (error) {
    addon.discardTransport(shm);
    addon.discardTransport(gloo);
    throw error;
  }
}
