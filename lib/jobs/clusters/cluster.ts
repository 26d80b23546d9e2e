import type { FrameworkWrapper } from "../frameworks/wrapper.js";
import type { AgentChannel } from "../../protocol/messages.js";
import type { Context } from "../../protocol/rank.js";
import type { RemoteHost } from "../hosts/driver/remote-host.js";

/** A job's size, as far as the user has stated it. */
export interface StatedSize {
  numProcesses?: number;
  numNodes?: number;
  processesPerNode?: number;
}

/** What a job asks of a cluster. */
export interface ClusterRequest {
  numProcesses: number;
  processesPerNode?: number;
  /** The size without our defaults, for a cluster that has its own, as a Slurm allocation does. */
  stated: StatedSize;
  useGpu?: boolean;
  framework: FrameworkWrapper;
  nodePath?: string;
  pythonPath?: string;
  shutdownTimeoutMs?: number;
  hostTimeoutMs?: number;
}

/** Gets an agent running on each host of a job. All that happens after that is the same on every cluster. */
export interface Cluster {
  /**
   * Gives up, leaving nothing behind, when `signal` aborts. `notify` tells the user why there is a wait. `avoid` has
   * hosts that the job has lost, for an engine that would hand them out again.
   */
  allocate(
    signal: AbortSignal,
    notify: (message: string) => void,
    avoid?: readonly LostHost[],
  ): Promise<Allocation>;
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
  /** Present where hosts come and go within one allocation. */
  membership?: Membership;
  /** Closes the channels, and resolves when nothing of the job is left. `outcome` is for hosts that have a user of their own. */
  release(outcome?: Outcome): Promise<void>;
  /** After `release`: why the engine ended the job, if it did. */
  verdict?: () => Verdict | undefined;
  /** From now on, nothing of it keeps the driver alive. Only hosts that have this can be kept. */
  unref?: () => void;
}

export type LostHost = Pick<Host, "name"> & Partial<Pick<Host, "address" | "remote">>;

export interface Membership {
  /** Whether the job may have another number of hosts. Then a change of hosts is no failure. */
  isElastic: boolean;
  /** Whether a person has stopped a host that the job cannot do without. */
  readonly isCancelled: boolean;
  /** The hosts for the next attempt, once there are enough. The first never changes. */
  next(signal: AbortSignal): Promise<Host[]>;
  /** Calls `listener` with its name when a host waits to be taken in, until the result is disposed of. */
  onArrival(listener: (name: string) => void): Disposable;
  /** Shows a notice on the other hosts. */
  announce(message: string): void;
}

/** How a job ended, as plain data. */
export interface Outcome {
  failure?: { reason: string; message: string; failures: object[] };
}

export interface Verdict {
  kind: "cancelled" | "time-limit" | "preempted" | "node-failure";
  /** A sentence, with the engine's own reason and its id for the job. */
  message: string;
  /** Whether submitting the job again would be wrong, or in vain. */
  isFinal: boolean;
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
  /** The remote host has the user's command line too, and takes no command or file of the project from us. */
  buildsCommands?: boolean;
  /** The remote host has the user's files at the paths that we have them. */
  sharesFiles?: boolean;
  /** Where each rank has an agent of its own, the place of this one's rank. */
  slot?: Pick<Context, "nodeRank" | "localRank" | "localWorldSize">;
}
