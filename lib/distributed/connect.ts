// Which transports a group gets, and connecting them.

import { addon } from "../addon/addon.js";
import { nameRanks } from "../protocol/rank.js";
import { inBackground } from "../addon/background.js";
import type { Membership, NativeGroup, NativeTransport } from "../addon/distributed-api.js";
import { type GroupProgress, markJoined, newProgress } from "../rank/progress.js";
import { showGroup } from "../rank/status.js";
import { agreeOnNccl, claimGpu } from "./gpus.js";
import { announceHost, connectHosts, findHosts, type HostParts } from "./hosts.js";
import { missingRanks, type Rendezvous, join, markDone, waitUntilAllDone } from "./rendezvous.js";
import { PrefixStore } from "./stores/simple-stores.js";
import { nativeStore, stateOf, type Store } from "./stores/store.js";
import { timeoutError } from "./waiting.js";

export type Backend = "shm" | "hierarchical" | "gloo" | "nccl";

/** What a group and all its subgroups have in common. */
export interface Plan {
  /** Whether data in host memory goes through shared memory rather than Gloo. */
  sharedMemory: "required" | "preferred" | "never";
  /** Whether ranks that are on several hosts share memory within each. */
  byHost: boolean;
  /** This rank's GPU. CUDA tensors go through NCCL if every member has one of its own. */
  gpu: number | undefined;
  /** Whether the user asked for `nccl` by name. */
  namedNccl: boolean;
  /** Whether no rank is Python, so that we may send what c10d's protocol does not have. */
  nodeOnly: boolean;
  checked: boolean;
  timeoutMs: number;
  /** Where Gloo listens. Empty leaves it to c10d. */
  glooAddress: string;
}

export interface Connected {
  native: NativeGroup;
  backend: Backend;
  /** Keeps the group in this rank's status. Dispose of it once the group is closed. */
  shown: Disposable;
}

async function connectGloo(plan: Plan, glooStore: Store, rendezvous: Rendezvous): Promise<NativeTransport> {
  const location = await nativeStore(glooStore);
  try {
    return await inBackground((callback) =>
      addon.openGloo(rendezvous.members, ...location, plan.timeoutMs, plan.glooAddress, callback),
    );
  } catch (cause) {
    // Each rank, Python's too, publishes its address under this key. If the store is gone too, Gloo's error stands.
    const missing = await missingRanks({ ...rendezvous, store: glooStore }, (rank) => `0/${rank}`).catch(
      (): number[] => [],
    );
    const ours = rendezvous.members.ranks[rendezvous.members.rank]!;
    if (missing.length > 0 && !missing.includes(ours)) {
      throw timeoutError(plan.timeoutMs, `${nameRanks(missing)} to join the process group`, cause);
    }
    const where = plan.glooAddress === "" ? "" : ` from ${plan.glooAddress}`;
    throw new Error(
      `Gloo could not connect the ranks${where}. If that is the wrong network, name the right interface in ` +
        `GLOO_SOCKET_IFNAME. ${(cause as Error).message}`,
      { cause },
    );
  }
}

/** The transports for data in host memory. */
async function connectHostMemory(plan: Plan, store: Store, rendezvous: Rendezvous): Promise<HostParts> {
  const { checked, sharedMemory } = plan;
  const settings = `${rendezvous.members.ranks.length} ranks on ${sharedMemory === "never" ? "gloo" : "shm"}`;
  const connectOnGloo = (members: Membership, prefix: string) =>
    connectGloo(plan, new PrefixStore(prefix, store), { ...rendezvous, members });
  if (plan.byHost) await announceHost(rendezvous);
  // A Gloo group on one host also gets shared memory, over which checking a collective costs only a microsecond.
  const { transport: shm, shmError } = plan.nodeOnly
    ? await join(
        rendezvous,
        checked ? settings : `${settings} with no checks`,
        sharedMemory !== "never" || checked,
      )
    : { transport: null };
  if (!shm && sharedMemory === "required") {
    throw new Error(`The "shm" backend needs all ranks on one host, but ${shmError} Use "gloo" or "auto".`);
  }

  try {
    const hosts = plan.byHost ? await findHosts(rendezvous) : undefined;
    const byHost = hosts && (await connectHosts(rendezvous, hosts, connectOnGloo));
    if (byHost) {
      addon.discardTransport(shm);
      return byHost;
    }
    const gloo = !shm || sharedMemory === "never" ? await connectOnGloo(rendezvous.members, "cpu/") : null;
    return { shm, gloo, rail: null, hosts: null };
  } catch (error) {
    addon.discardTransport(shm);
    throw error;
  }
}

async function connectMember(
  plan: Plan,
  store: Store,
  rendezvous: Rendezvous,
  progress: GroupProgress,
): Promise<Omit<Connected, "shown">> {
  const { checked, timeoutMs, gpu, namedNccl } = plan;
  if (gpu !== undefined) await claimGpu(rendezvous, gpu);
  // This waits for every member, Python's too, so all claims have been made when it ends.
  const parts = await connectHostMemory(plan, store, rendezvous);
  try {
    const usesNccl = await agreeOnNccl(rendezvous, gpu !== undefined, namedNccl);
    const ncclStore = await nativeStore(new PrefixStore("cuda/", store));
    const nccl = usesNccl ? addon.openNccl(rendezvous.members, ...ncclStore, timeoutMs) : null;
    markJoined(progress);
    return {
      native: addon.createGroup({ ...parts, nccl, checked, timeoutMs, progress: progress.counters }),
      backend: namedNccl && usesNccl ? "nccl" : parts.hosts ? "hierarchical" : parts.gloo ? "gloo" : "shm",
    };
  } catch (error) {
    // While these are open, the peers take this rank to be present, and wait for it.
    for (const transport of [parts.shm, parts.gloo, parts.rail]) addon.discardTransport(transport);
    throw error;
  }
}

/**
 * Connects this process to the other members. One that is not a member passes the rank -1, and gets undefined. `id`
 * is the same on all members, and tells the group from their others.
 */
export async function connect(
  id: string,
  plan: Plan,
  store: Store,
  members: Membership,
  checkPresent: () => void = () => {},
): Promise<Connected | undefined> {
  const rendezvous = {
    store: new PrefixStore("node", store),
    members,
    timeoutMs: plan.timeoutMs,
    checkPresent,
  };
  const isMember = members.rank >= 0;
  const finish = async () => {
    if (!plan.nodeOnly) return;
    if (isMember) await markDone(rendezvous);
    if (stateOf(store).isServer) await waitUntilAllDone(rendezvous);
  };
  const progress = newProgress(id, members.ranks);
  const shown = isMember ? showGroup(progress, members.ranks[members.rank]!) : undefined;
  try {
    const connected = shown && { ...(await connectMember(plan, store, rendezvous, progress)), shown };
    await finish();
    return connected;
  } catch (error) {
    shown?.[Symbol.dispose]();
    // The other ranks learn of this failure from the store, so its server must wait for them. After a timeout or a
    // lost peer it would wait in vain. A failure to wait must not replace the first error.
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ERR_TIMEOUT" && code !== "ERR_PEER_LOST") await finish().catch(() => {});
    throw error;
  }
}
