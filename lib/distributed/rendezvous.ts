// How the ranks of a Node-only group meet in the store. Python's ranks know nothing of these keys.

import { addon } from "../addon/addon.js";
import type { Membership, NativeTransport } from "../addon/distributed-api.js";
import type { Store } from "./stores/store.js";
import { codedError, poll, timeoutError } from "./waiting.js";

export interface Meeting {
  store: Store;
  members: Membership;
  timeoutMs: number;
  /** Throws if a member is known to be gone, so that nobody waits for it. */
  checkPresent(): void;
}

interface Invitation {
  /** The settings that all ranks must share, in words. */
  terms: string;
  segment?: string;
}

export function nameRanks(ranks: readonly number[]): string {
  return `rank${ranks.length === 1 ? "" : "s"} ${new Intl.ListFormat("en-GB").format(ranks.map(String))}`;
}

/** The members that have not set their key. `keyOf` takes a rank of the group. */
export async function absentees(meeting: Meeting, keyOf: (rank: number) => string): Promise<number[]> {
  const { store, members } = meeting;
  const present = await Promise.all(members.ranks.map((_, rank) => store.check([keyOf(rank)])));
  return members.ranks.filter((_, rank) => !present[rank]);
}

async function waitForMembers(meeting: Meeting, keyOf: (rank: number) => string): Promise<void> {
  const keys = meeting.members.ranks.map((_, rank) => keyOf(rank));
  const arrived = await poll(meeting.timeoutMs, async () => {
    if (await meeting.store.check(keys)) return true;
    meeting.checkPresent();
    return false;
  });
  const absent = arrived ? [] : await absentees(meeting, keyOf);
  if (absent.length > 0)
    throw timeoutError(meeting.timeoutMs, `${nameRanks(absent)} to join the process group`);
}

/**
 * Waits until all members have come with the same `terms`. If `wantsSharedMemory`, gives a transport over it, or
 * the reason why some rank cannot have one; all ranks get the same answer.
 */
export async function meet(
  meeting: Meeting,
  terms: string,
  wantsSharedMemory: boolean,
): Promise<{ transport: NativeTransport | null; obstacle?: string }> {
  const { store, members } = meeting;
  const ourName = nameRanks([members.ranks[members.rank]!]);
  let transport: NativeTransport | null = null;
  const attach = async (address: string): Promise<string | undefined> => {
    try {
      const opened = addon.openSharedMemory(members, address);
      transport = opened.transport;
      return opened.address;
    } catch (error) {
      await store.set("obstacle", `on ${ourName}, ${(error as Error).message}`);
      return undefined;
    }
  };

  try {
    if (members.rank === 0) {
      const segment = wantsSharedMemory ? await attach("") : undefined;
      await store.set("invitation", JSON.stringify({ terms, segment } satisfies Invitation));
    } else {
      await waitForMembers(
        { ...meeting, members: { rank: 0, ranks: members.ranks.slice(0, 1) } },
        () => "invitation",
      );
      const invitation = JSON.parse(String(await store.get("invitation"))) as Invitation;
      if (invitation.terms !== terms) {
        const first = nameRanks(members.ranks.slice(0, 1));
        await store.set("dispute", `${first} asked for ${invitation.terms}; ${ourName} asked for ${terms}`);
      } else if (invitation.segment) {
        await attach(invitation.segment);
      }
    }
    await store.set(`joined/${members.rank}`, "1");
    await waitForMembers(meeting, (rank) => `joined/${rank}`);

    if (await store.check(["dispute"])) {
      const dispute = String(await store.get("dispute"));
      throw codedError("ERR_COLLECTIVE_MISMATCH", `The ranks disagree on the process group: ${dispute}.`);
    }
    if (!(await store.check(["obstacle"]))) return { transport };
    addon.discardTransport(transport);
    return { transport: null, obstacle: String(await store.get("obstacle")) };
  } catch (error) {
    addon.discardTransport(transport);
    throw error;
  }
}

/** A member's last use of the store for this group. */
export async function signOff({ store }: Meeting): Promise<void> {
  await store.add("done", 1);
}

/** Keeps the store's server from exiting while members still need it. */
export async function waitForSignOffs({ store, members, timeoutMs }: Meeting): Promise<void> {
  await poll(timeoutMs, async () => (await store.add("done", 0)) >= members.ranks.length);
}
