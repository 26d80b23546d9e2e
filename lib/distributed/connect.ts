// Which transports a group gets, and connecting them.

import { addon } from "../addon/addon.js";
import type { Membership, NativeGroup, NativeTransport } from "../addon/distributed-api.js";
import { absentees, type Meeting, meet, nameRanks, signOff, waitForSignOffs } from "./rendezvous.js";
import { PrefixStore } from "./stores/simple-stores.js";
import { stateOf, type Store } from "./stores/store.js";
import { timeoutError } from "./waiting.js";

export type Backend = "shm" | "gloo" | "nccl";

/** What a group and all its subgroups have in common. */
export interface Plan {
  /** Whether data in host memory goes through shared memory rather than Gloo. */
  sharedMemory: "required" | "preferred" | "never";
  /** This rank's GPU, if CUDA tensors go through NCCL. */
  ncclDevice: number | undefined;
  /** Whether the user asked for `nccl` by name. */
  namedNccl: boolean;
  /** Whether no rank is Python, so that we may add to c10d's protocol. */
  nodeOnly: boolean;
  checked: boolean;
  timeoutMs: number;
  /** Where Gloo listens. Empty leaves it to c10d. */
  glooAddress: string;
}

export interface Connected {
  native: NativeGroup;
  backend: Backend;
}

/** The arguments with which c10d's backends find `store`. Its PrefixStore adds the last slash itself. */
async function nativeStore(store: Store) {
  const { connection, prefix } = stateOf(store);
  return [(await connection).native, prefix.slice(0, -1)] as const;
}

async function connectGloo(plan: Plan, store: Store, meeting: Meeting): Promise<NativeTransport> {
  const glooStore = new PrefixStore("cpu/", store);
  const location = await nativeStore(glooStore);
  try {
    return await addon.openGloo(meeting.members, ...location, plan.timeoutMs, plan.glooAddress);
  } catch (cause) {
    // Each rank, Python's too, publishes its address under this key.
    const absent = await absentees({ ...meeting, store: glooStore }, (rank) => `0/${rank}`).catch(
      (): number[] => [],
    );
    const ours = meeting.members.ranks[meeting.members.rank]!;
    if (absent.length > 0 && !absent.includes(ours)) {
      throw timeoutError(plan.timeoutMs, `${nameRanks(absent)} to join the process group`, cause);
    }
    const where = plan.glooAddress === "" ? "" : ` from ${plan.glooAddress}`;
    throw new Error(
      `Gloo could not connect the ranks${where}. If that is the wrong network, name the right interface in ` +
        `GLOO_SOCKET_IFNAME. ${(cause as Error).message}`,
      { cause },
    );
  }
}

async function connectMember(plan: Plan, store: Store, meeting: Meeting): Promise<Connected> {
  const { checked, timeoutMs, ncclDevice, sharedMemory } = plan;
  const terms = `${meeting.members.ranks.length} ranks on ${sharedMemory === "never" ? "gloo" : "shm"}`;
  // Beside Gloo, shared memory carries the checks, which then cost a microsecond.
  const { transport: shm, obstacle } = plan.nodeOnly
    ? await meet(meeting, checked ? terms : `${terms} with no checks`, sharedMemory !== "never" || checked)
    : { transport: null };
  if (!shm && sharedMemory === "required") {
    throw new Error(`The "shm" backend needs all ranks on one host, but ${obstacle} Use "gloo" or "auto".`);
  }

  const gloo = shm && sharedMemory !== "never" ? null : await connectGloo(plan, store, meeting);
  const nccl =
    ncclDevice === undefined
      ? null
      : addon.openNccl(
          meeting.members,
          ...(await nativeStore(new PrefixStore("cuda/", store))),
          timeoutMs,
          ncclDevice,
        );
  return {
    native: addon.createGroup({ shm, gloo, nccl, checked, timeoutMs }),
    backend: plan.namedNccl ? "nccl" : gloo ? "gloo" : "shm",
  };
}

/** Connects this process to the other members. One that is not a member passes the rank -1, and gets undefined. */
export async function connect(
  plan: Plan,
  store: Store,
  members: Membership,
  checkPresent: () => void = () => {},
): Promise<Connected | undefined> {
  const meeting = { store: new PrefixStore("node", store), members, timeoutMs: plan.timeoutMs, checkPresent };
  const isMember = members.rank >= 0;
  const part = async () => {
    if (!plan.nodeOnly) return;
    if (isMember) await signOff(meeting);
    if (stateOf(store).isServer) await waitForSignOffs(meeting);
  };
  try {
    const connected = isMember ? await connectMember(plan, store, meeting) : undefined;
    await part();
    return connected;
  } catch (error) {
    // The others reach the same verdict from the store, so it must still be there. After a timeout, some never will.
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ERR_TIMEOUT" && code !== "ERR_PEER_LOST") await part().catch(() => {});
    throw error;
  }
}
