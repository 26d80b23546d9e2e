// What the launcher, ours or another, says about this process.

import { isLoopback } from "../support/system/addresses.js";
import { PrefixStore } from "./stores/simple-stores.js";
import { findRoute } from "./stores/route.js";
import type { Store } from "./stores/store.js";
import { TCPStore } from "./stores/tcp-store.js";

export interface Placement {
  rank: number;
  worldSize: number;
  localRank: number;
  /** Undefined where the launcher does not say. */
  localWorldSize: number | undefined;
  /** Whether every rank is known to be a Node process. */
  allNode: boolean;
}

const torchrun = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"] as const;
const engines = [
  [
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
  ],
  ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
  ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", undefined],
] as const;

function optionalInteger(name: string | undefined): number | undefined {
  const text = name && process.env[name]?.trim();
  if (!text) return undefined;
  if (!/^\d+$/.test(text))
    throw new TypeError(`The variable ${name} must be a whole number, but is "${text}".`);
  return Number(text);
}

function missing(name: string): never {
  throw new Error(
    `The variable ${name} is not set, though a launcher's other variables are. Set RANK, WORLD_SIZE, ` +
      "MASTER_ADDR and MASTER_PORT, or pass { store, rank, worldSize } to initProcessGroup().",
  );
}

/** Undefined if no launcher started this process. */
export function placementFromEnvironment(): Placement | undefined {
  const names =
    process.env.RANK || process.env.WORLD_SIZE
      ? torchrun
      : engines.find(([rank, size]) => process.env[rank] && process.env[size]);
  if (!names) return undefined;
  const rank = optionalInteger(names[0]) ?? missing(names[0]);
  return {
    rank,
    worldSize: optionalInteger(names[1]) ?? missing(names[1]),
    localRank: optionalInteger(names[2]) ?? 0,
    localWorldSize: optionalInteger(names[3]),
    allNode: process.env.TORCH_DISTRIBUTOR_ALL_NODE === "1",
  };
}

/** A server outlives its group, since a quicker rank may already be connecting for the next one. */
const servers = new Map<string, TCPStore>();

/** The store at MASTER_ADDR, as Python's `env://` finds it. */
export async function storeFromEnvironment(
  rank: number,
  timeoutMs: number,
  checkPresent?: () => void,
): Promise<Store> {
  const host = process.env.MASTER_ADDR || missing("MASTER_ADDR");
  const port = optionalInteger("MASTER_PORT") ?? missing("MASTER_PORT");
  const isMaster = rank === 0 && process.env.TORCHELASTIC_USE_AGENT_STORE !== "True";
  // A TCPStore's own wait for its server cannot be cut short.
  if (checkPresent && !isMaster) await findRoute(host, port, timeoutMs, checkPresent);
  const store = servers.get(`${host}:${port}`) ?? new TCPStore(host, port, { isMaster, timeoutMs });
  if (isMaster) servers.set(`${host}:${port}`, store);
  return new PrefixStore("default_pg", store);
}

/** Whether other hosts may be using a name for the master that is loopback here. */
export function mayHaveRemotePeers({ worldSize, localWorldSize }: Placement): boolean {
  const master = process.env.MASTER_ADDR;
  return localWorldSize !== worldSize && !!master && !isLoopback(master);
}
