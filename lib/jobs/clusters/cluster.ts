import type { FrameworkWrapper } from "../frameworks/wrapper.js";
import type { AgentChannel } from "../../protocol/messages.js";
import type { Context } from "../../protocol/rank.js";
import type { RemoteHost } from "../hosts/driver/remote-host.js";

/** What a job asks of a cluster. */
export interface ClusterRequest {
  numProcesses: number;
  processesPerNode?: number;
  useGpu?: boolean;
  framework: FrameworkWrapper;
  nodePath?: string;
  pythonPath?: string;
  shutdownTimeoutMs?: number;
}

/** Gets an agent running on each host of a job. All that happens after that is the same on every cluster. */
export interface Cluster {
  /** Gives up, leaving nothing behind, when `signal` aborts. `notify` tells the user why there is a wait. */
  allocate(signal: AbortSignal, notify: (message: string) => void): Promise<Allocation>;
  /** What `allocate` would submit, for a dry run: a command or manifests. It holds no token. */
  describe?(): Promise<string>;
}

export interface Allocation {
  /** In the order of their node ranks. Rank 0 runs on the first. */
  hosts: Host[];
  /** After a host is lost, the cluster can be asked for new ones. */
  replaceable?: boolean;
  /** Good for one attempt, as an MPI process can be initialized only once. */
  singleUse?: boolean;
  /** Closes the channels, and resolves when nothing of the job is left. */
  release(): Promise<void>;
  /** From now on, nothing of it keeps the driver alive. Only hosts that have this can be kept. */
  unref?: () => void;
}

export interface Host {
  /** For messages. */
  name: string;
  /** Where the other hosts reach it. */
  address: string;
  /** The network interface that reaches the other hosts, if that is known. */
  networkInterface?: string;
  numProcesses: number;
  agent: AgentChannel;
  /** Present where the agent's workspace is out of our reach, so that files have to travel. */
  remote?: RemoteHost;
  /** The remote host has the user's files at the paths that we have them. */
  sharesFiles?: boolean;
  /** Where each rank has an agent of its own, the place of this one's rank. */
  slot?: Pick<Context, "nodeRank" | "localRank" | "localWorldSize">;
}
