import { hostname } from "node:os";
import { spawnAgent } from "../agent/spawn.js";
import type { Cluster } from "./cluster.js";

export interface LocalOptions {
  numProcesses: number;
  /** What the ranks' MASTER_ADDR is to be. */
  address?: string;
  /** Ranks share our standard input, as under torchrun. Otherwise theirs is empty. */
  inheritStdin?: boolean;
}

/** The cluster of one host, this one. */
export function localCluster({ numProcesses, address = "127.0.0.1", inheritStdin }: LocalOptions): Cluster {
  return {
    async allocate() {
      if (process.platform === "win32")
        throw new Error("torch-distributor cannot launch jobs on Windows. Use Linux, or WSL 2.");
      const { agent, release } = spawnAgent({ inheritStdin });
      return { hosts: [{ name: hostname(), address, numProcesses, agent }], release };
    },
  };
}
