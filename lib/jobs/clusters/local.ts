import { hostname } from "node:os";
import { type AgentOptions, spawnAgent, type SpawnedAgent } from "../agent/spawn.js";
import { LOOPBACK } from "../../support/system/addresses.js";
import type { Allocation, Cluster } from "./cluster.js";

export interface LocalOptions extends AgentOptions {
  numProcesses: number;
  /** What the ranks' MASTER_ADDR is to be. */
  address?: string;
}

/** The cluster of one host, this one. `getAgent` is for a caller that has started the agent itself. */
export function localCluster(
  { numProcesses, address = LOOPBACK, ...options }: LocalOptions,
  getAgent: (
    options: AgentOptions,
  ) => Pick<SpawnedAgent, "agent" | "release"> & Pick<Allocation, "unref"> = spawnAgent,
): Cluster {
  return {
    async allocate() {
      if (process.platform === "win32")
        throw new Error("torch-distributor cannot launch jobs on Windows. Use Linux, or WSL 2.");
      const { agent, release, unref } = getAgent(options);
      return { hosts: [{ name: hostname(), address, numProcesses, agent }], release: () => release(), unref };
    },
  };
}
