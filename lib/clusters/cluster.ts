import type { AgentChannel } from "../protocol/messages.js";

/** Gets an agent running on each host of a job. All that happens after that is the same on every cluster. */
export interface Cluster {
  /** Gives up, leaving nothing behind, when `signal` aborts. */
  allocate(signal: AbortSignal): Promise<Allocation>;
}

export interface Allocation {
  /** In the order of their node ranks. Rank 0 runs on the first. */
  hosts: Host[];
  /** Closes the channels, and resolves when nothing of the job is left. */
  release(): Promise<void>;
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
}
