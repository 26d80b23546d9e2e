// How the ranks of a Node-only group meet in the store. Python's ranks know nothing of these keys.
//
//   proposal   Rank 0's settings, and the address of the shared memory that it has made.
//   mismatch   Set by a rank whose own settings differ from those.
//   shmError   Set by a rank that cannot open the shared memory.
//   joined/N   Set by rank N last. Once all are set, every rank reads the same two keys above, and decides alike.
//   done       How many ranks have finished with the store.

import { addon } from "../addon/addon.js";
import type { Membership, NativeTransport } from "../addon/distributed-api.js";
import type { Store } from "./stores/store.js";
import { codedError, poll, timeoutError } from "./waiting.js";

export interface Rendezvous {
  store: Store;
  members: Membership;
  timeoutMs: number;
  /** Throws if a member is known to be gone, so that nobody waits for it. */
  checkPresent(): void;
}

interface Proposal {
  /** The settings that all ranks must share, in words. */
  settings: string;
  segment?: string;
}

export function nameRanks(ranks: readonly number[]): string {
  return `rank${ranks.length === 1 ? "" : "s"} ${new Intl.ListFormat("en-GB").format(ranks.map(String))}`;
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

async function waitForMembers(rendezvous: Rendezvous, keyOf: (rank: number) => string): Promise<void> {
  const keys = rendezvous.members.ranks.map((_, rank) => keyOf(rank));
  const arrived = await poll(rendezvous.timeoutMs, async () => {
    if (await rendezvous.store.check(keys)) return true;
    rendezvous.checkPresent();
    return false;
  });
  const missing = arrived ? [] : await missingRanks(rendezvous, keyOf);
  if (missing.length > 0)
    throw timeoutError(rendezvous.timeoutMs, `${nameRanks(missing)} to join the process group`);
}

/**
 * Waits until all members have come with the same `settings`. If `wantsSharedMemory`, gives a transport over it, or
 * the reason why some rank cannot have one; all ranks get the same answer.
 */
export async function join(
  rendezvous: Rendezvous,
  settings: string,
  wantsSharedMemory: boolean,
): Promise<{ transport: NativeTransport | null; shmError?: string }> {
  const { store, members } = rendezvous;
  const ourName = nameRanks([members.ranks[members.rank]!]);
  let transport: NativeTransport | null = null;
  const attach = async (address: string): Promise<string | undefined> => {
    try {
      const opened = addon.openSharedMemory(members, address);
      transport = opened.transport;
      return opened.address;
    } catch (error) {
      await store.set("shmError", `on ${ourName}, ${(error as Error).message}`);
      return undefined;
    }
  };

  try {
    if (members.rank === 0) {
      const segment = wantsSharedMemory ? await attach("") : undefined;
      await store.set("proposal", JSON.stringify({ settings, segment } satisfies Proposal));
    } else {
      await waitForMembers(
        { ...rendezvous, members: { rank: 0, ranks: members.ranks.slice(0, 1) } },
        () => "proposal",
      );
      const proposal = JSON.parse(String(await store.get("proposal"))) as Proposal;
      if (proposal.settings !== settings) {
        const first = nameRanks(members.ranks.slice(0, 1));
        await store.set(
          "mismatch",
          `${first} asked for ${proposal.settings}; ${ourName} asked for ${settings}`,
        );
      } else if (proposal.segment) {
        await attach(proposal.segment);
      }
    }
    await store.set(`joined/${members.rank}`, "1");
    await waitForMembers(rendezvous, (rank) => `joined/${rank}`);

    if (await store.check(["mismatch"])) {
      const mismatch = String(await store.get("mismatch"));
      throw codedError("ERR_COLLECTIVE_MISMATCH", `The ranks disagree on the process group: ${mismatch}.`);
    }
    if (!(await store.check(["shmError"]))) return { transport };
    addon.discardTransport(transport);
    return { transport: null, shmError: String(await store.get("shmError")) };
  } catch (error) {
    addon.discardTransport(transport);
    throw error;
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
