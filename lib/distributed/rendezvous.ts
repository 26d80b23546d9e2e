// How the ranks of a Node-only group meet in the store. native/distributed/shm/handshake.hpp has the protocol. One more
// key, `done`, counts the ranks that have finished with the store.

import { addon } from "../addon/addon.js";
import { inBackground } from "../addon/background.js";
import type { HandshakeOutcome, Membership } from "../addon/distributed-api.js";
import { nativeStore, type Store } from "./stores/store.js";
import { poll } from "./waiting.js";

export interface Rendezvous {
  store: Store;
  members: Membership;
  timeoutMs: number;
  /** Throws if a member is known to be gone, so that nobody waits for it. */
  checkPresent(): void;
}

/** The members that have not set their key. `keyOf` takes a rank of the group. */
export async function missingRanks(
  rendezvous: Rendezvous,
  keyOf: (rank: number) => string,
): Promise<number[]> {
  const { store, members } = rendezvous;
  const present = await Promise.all(members.ranks.map((_, rank) => store.check([keyOf(rank)])));
  return members.ranks.filter((_, rank) => !present[rank]);
}

/**
 * Waits until all members have come with the same `settings`. If `wantsSharedMemory`, gives a transport over it, or
 * the reason why some rank cannot have one; all ranks get the same answer.
 */
export async function join(
  rendezvous: Rendezvous,
  settings: string,
  wantsSharedMemory: boolean,
): Promise<HandshakeOutcome> {
  const location = await nativeStore(rendezvous.store);
  const handshake = addon.startHandshake(
    rendezvous.members,
    settings,
    wantsSharedMemory,
    rendezvous.timeoutMs,
  );
  try {
    // The handshake has the timeout, since it knows who is missing.
    return (await poll(Infinity, async () => {
      const outcome = await inBackground<HandshakeOutcome | undefined>((callback) =>
        addon.advanceHandshake(handshake, ...location, callback),
      );
      if (!outcome) rendezvous.checkPresent();
      return outcome;
    }))!;
  } finally {
    addon.endHandshake(handshake);
  }
}

/** Says that this rank needs the store no more for this group. */
export async function markDone({ store }: Rendezvous): Promise<void> {
  await store.add("done", 1);
}

/** Keeps the store's server from exiting while members still need it. */
export async function waitUntilAllDone({ store, members, timeoutMs }: Rendezvous): Promise<void> {
  await poll(timeoutMs, async () => (await store.add("done", 0)) >= members.ranks.length);
}
