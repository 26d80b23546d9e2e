// What the launcher, ours or another, says about this process.

import { Variable } from "../protocol/rank.js";
import { launcherServes } from "../rank/agent-store.js";
import { integerVariable, statedPlace } from "../rank/launchers.js";
import { isLoopback } from "../support/system/addresses.js";
import { afterEachRun } from "../support/system/run-state.js";
import { PrefixStore } from "./stores/simple-stores.js";
import { waitForServer } from "./stores/server-address.js";
import type { Store } from "./stores/store.js";
import { TCPStore } from "./stores/tcp-store.js";

export interface Placement {
  /** Its name, if a launcher gave the local rank. */
  launcher?: string;
  rank: number;
  worldSize: number;
  localRank: number;
  /** Undefined where the launcher does not say. */
  localWorldSize: number | undefined;
  /** Whether every rank is known to be a Node process. */
  allNode: boolean;
}

function missing(name: string): never {
  throw new Error(
    `The variable ${name} is not set, though a launcher's other variables are. Set RANK, WORLD_SIZE, ` +
      "MASTER_ADDR and MASTER_PORT, or pass { store, rank, worldSize } to initProcessGroup().",
  );
}

/** Undefined if no launcher started this process. */
export function placementFromEnvironment(): Placement | undefined {
  const { launcher, rank, worldSize, localRank = 0, localWorldSize } = statedPlace();
  if (rank === undefined && worldSize === undefined) return undefined;
  return {
    launcher,
    rank: rank ?? missing("RANK"),
    worldSize: worldSize ?? missing("WORLD_SIZE"),
    localRank,
    localWorldSize,
    allNode: process.env[Variable.allNode] === "1",
  };
}

/** Store servers stay open after their group is destroyed: a quicker rank may be connecting for the next group. */
const servers = new Map<string, TCPStore>();
afterEachRun(() => servers.clear());

/** The store at MASTER_ADDR, as Python's `env://` finds it. */
export async function storeFromEnvironment(
  rank: number,
  timeoutMs: number,
  checkPresent?: () => void,
): Promise<Store> {
  const host = process.env.MASTER_ADDR || missing("MASTER_ADDR");
  const port = integerVariable("MASTER_PORT") ?? missing("MASTER_PORT");
  const isMaster = rank === 0 && !launcherServes(port);
  // Wait for the server here, where `checkPresent` can end the wait. TCPStore's own wait cannot be interrupted.
  if (checkPresent && !isMaster) await waitForServer(host, port, timeoutMs, checkPresent);
  const store = servers.get(`${host}:${port}`) ?? new TCPStore(host, port, { isMaster, timeoutMs });
  if (isMaster) servers.set(`${host}:${port}`, store);
  return new PrefixStore("default_pg", store);
}

/** Whether other hosts may be using a name for the master that is loopback here. */
export function mayHaveRemotePeers({ worldSize, localWorldSize }: Placement): boolean {
  const master = process.env.MASTER_ADDR;
  return localWorldSize !== worldSize && !!master && !isLoopback(master);
}
