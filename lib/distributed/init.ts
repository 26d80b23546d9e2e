import { isLoopback, LOOPBACK } from "../support/system/addresses.js";
import { usesRunState } from "../support/system/run-state.js";
import { addon } from "../addon/addon.js";
import { setDefaultWorld } from "../torch/data/distributed-sampler.js";
import { checkInteger } from "../support/validation/arguments.js";
import { type Check, checkBoolean, checkedLater, choiceOf } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { warnOnce } from "../support/validation/warnings.js";
import { type Backend, connect, type Plan } from "./connect.js";
import { watchForEarlyExits } from "./early-exits.js";
import {
  mayHaveRemotePeers,
  type Placement,
  placementFromEnvironment,
  storeFromEnvironment,
} from "./environment.js";
import { chooseGpu } from "./gpus.js";
import { ProcessGroup } from "./process-group.js";
import { outwardAddress } from "./stores/server-address.js";
import { HashStore, PrefixStore } from "./stores/simple-stores.js";
import { checkStore, stateOf, type Store } from "./stores/store.js";
import { TIMEOUT_CHECKS } from "./waiting.js";

export interface ProcessGroupOptions {
  /** What carries the tensors. The default, "auto", chooses by where the ranks are and whether they have GPUs. */
  backend?: Backend | "auto";
  /** How long to wait for a peer, in joining and in each collective. The default is 30 minutes. */
  timeoutMs?: number;
  /** Where the ranks meet. The default is a TCPStore at MASTER_ADDR and MASTER_PORT. */
  store?: Store;
  /** This process's rank. The default is what the launcher says. */
  rank?: number;
  /** The number of ranks. The default is what the launcher says. */
  worldSize?: number;
  /**
   * Whether Gloo and NCCL first compare what each rank passed. All ranks must be Node processes. The default is
   * true when the launcher says that they are, and on one host. `shm` and `hierarchical` always compare.
   */
  checkCollectives?: boolean;
}

const GROUP_CHECKS: Record<keyof ProcessGroupOptions, Check> = {
  backend: choiceOf(["auto", "shm", "gloo", "nccl", "hierarchical"]),
  ...TIMEOUT_CHECKS,
  store: (_, value) => checkStore(value),
  rank: checkedLater,
  worldSize: checkedLater,
  checkCollectives: checkBoolean,
};

const DEFAULT_GROUP_ID = "0";
const defaultTimeoutMs = 30 * 60_000;

let defaultGroup: ProcessGroup | "connecting" | undefined;

/** The group that `initProcessGroup()` made, until it is destroyed. */
export function getDefaultGroup(): ProcessGroup | undefined {
  return defaultGroup === "connecting" ? undefined : defaultGroup;
}

/** Under a framework wrapper that sets none of torchrun's variables, the ranks have no address to meet at. */
function cannotMeet(launched: Placement | undefined, { store, worldSize }: ProcessGroupOptions): boolean {
  if (launched?.launcher !== "torch-distributor" || launched.worldSize === 1) return false;
  return !store && worldSize === undefined && !process.env.MASTER_ADDR;
}

function placementFor(options: ProcessGroupOptions): Placement {
  let launched = placementFromEnvironment();
  if (cannotMeet(launched, options)) {
    warnOnce(
      "This job's framework sets no MASTER_ADDR, so each rank's process group holds that rank alone. " +
        "Build the wrapper on pytorch(), or pass a store to initProcessGroup().",
    );
    launched = undefined;
  }
  const { rank = launched?.rank ?? 0, worldSize = launched?.worldSize ?? 1 } = options;
  checkInteger("worldSize", worldSize, 1, 2 ** 20);
  checkInteger("rank", rank, 0, worldSize - 1);
  const localRank = launched?.localRank ?? rank;
  if (worldSize === 1) return { rank, worldSize, localRank, localWorldSize: 1, allNode: true };
  // What the launcher says holds only for the world that it made.
  if (launched?.worldSize === worldSize) return { ...launched, rank };
  return { rank, worldSize, localRank, localWorldSize: undefined, allNode: false };
}

async function glooAddressFor(store: Store, placement: Placement): Promise<string> {
  if (process.env.GLOO_SOCKET_IFNAME) return "";
  const { localAddress } = await stateOf(store).connection.opened();
  if (localAddress === undefined) return placement.localWorldSize === placement.worldSize ? LOOPBACK : "";
  return (isLoopback(localAddress) && mayHaveRemotePeers(placement) && outwardAddress()) || localAddress;
}

/**
 * The prefix of the store under which this group connects. A store that outlives a group still holds that group's
 * addresses, so each later group gets a prefix of its own. The first has the one that Python's ranks use.
 */
async function storeForGroup(store: Store, rank: number, nodeOnly: boolean): Promise<Store> {
  const restart = process.env.TORCHELASTIC_RESTART_COUNT || "0";
  const count = await store.add(`node/visits/${restart}/${rank}`, 1);
  const isFirst = count === 1 && (restart === "0" || !nodeOnly);
  return new PrefixStore("0/", isFirst ? store : new PrefixStore(`node/${restart}/${count}`, store));
}

async function createDefaultGroup(options: ProcessGroupOptions): Promise<ProcessGroup> {
  const placement = placementFor(options);
  const { rank, worldSize, allNode } = placement;
  const allNodeOnOneHost = allNode && placement.localWorldSize === worldSize;
  const { backend = "auto", timeoutMs = defaultTimeoutMs, checkCollectives = allNodeOnOneHost } = options;

  const nodeOnly = allNode || backend === "shm" || backend === "hierarchical" || checkCollectives;
  if (!nodeOnly && process.env.TORCH_DISTRIBUTED_DEBUG?.toUpperCase() === "DETAIL") {
    throw new Error(
      "TORCH_DISTRIBUTED_DEBUG=DETAIL has Python's ranks make checks that Node's cannot join. Use INFO.",
    );
  }
  const gpu = backend === "shm" || backend === "gloo" ? undefined : chooseGpu(placement, backend === "nccl");
  if (gpu !== undefined) addon.setCudaDevice(gpu);
  const checkPresent = options.store ? undefined : watchForEarlyExits(placement);
  const store =
    options.store ??
    (worldSize === 1 ? new HashStore() : await storeFromEnvironment(rank, timeoutMs, checkPresent));
  const plan: Plan = {
    sharedMemory:
      backend === "shm" ? "required" : backend !== "gloo" && allNodeOnOneHost ? "preferred" : "never",
    byHost:
      backend === "hierarchical" || (backend !== "shm" && backend !== "gloo" && allNode && !allNodeOnOneHost),
    gpu,
    namedNccl: backend === "nccl",
    nodeOnly,
    checked: checkCollectives,
    timeoutMs,
    glooAddress: await glooAddressFor(store, placement),
  };

  const members = { rank, ranks: Array.from({ length: worldSize }, (_, index) => index) };
  const groupStore = await storeForGroup(store, rank, nodeOnly);
  const connected = (await connect(DEFAULT_GROUP_ID, plan, groupStore, members, checkPresent))!;
  return new ProcessGroup({
    ...connected,
    id: DEFAULT_GROUP_ID,
    plan,
    store: groupStore,
    members,
    async onDestroyed() {
      defaultGroup = undefined;
      setDefaultWorld(undefined);
      if (store !== options.store && !stateOf(store).isServer) await store.close();
    },
  });
}

/**
 * Connects this rank to the others in its job, so that they can exchange tensors. Every rank must call it, and it
 * resolves once all have. The ranks find each other through the launcher's environment variables. Without a launcher,
 * the group has one rank.
 *
 * @param options The backend and the timeout, or a store of your own to meet through. Most jobs need none.
 * @returns The default group, which `DistributedDataParallel`, `fullyShard` and `DistributedSampler` then use.
 *
 * @example
 * const group = await initProcessGroup();
 * const sum = torch.tensor([group.rank]);
 * await group.allReduce(sum);
 */
export async function initProcessGroup(options: ProcessGroupOptions = {}): Promise<ProcessGroup> {
  const checked = readOptions("initProcessGroup()", options, GROUP_CHECKS);
  if (defaultGroup !== undefined) {
    throw new Error(
      "This process already has a group. Use it, call its newGroup(), or await its destroy() first.",
    );
  }
  defaultGroup = "connecting";
  const creating = createDefaultGroup(checked);
  usesRunState("initProcessGroup()", () =>
    creating.then(
      (group) => group.destroy(),
      () => {},
    ),
  );
  try {
    defaultGroup = await creating;
  } catch (error) {
    defaultGroup = undefined;
    throw error;
  }
  setDefaultWorld({ rank: defaultGroup.rank, worldSize: defaultGroup.worldSize });
  return defaultGroup;
}
