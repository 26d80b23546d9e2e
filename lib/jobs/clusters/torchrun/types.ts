import type { NodeConnection, NodeDescription, SharedFlags } from "./connection.js";

export interface RendezvousOptions {
  host: string;
  port: number;
  /** Left out, the node that has the address `host` is node 0, and the others are ranked as they arrive. */
  nodeRank?: number;
  /** Overrides our guess at whether this node has that address. */
  isHost?: boolean;
  localAddress?: string;
  timeoutMs: number;
  terms: SharedFlags;
}

/** A rendezvous in progress. */
export interface Rendezvous extends RendezvousOptions {
  self: NodeDescription;
  /** Aborts at the timeout, or when the job is stopped. */
  signal: AbortSignal;
  /** What is still missing, for the timeout's message. */
  obstacle: string;
}

/** The outcome of a rendezvous. */
export interface Membership {
  nodeRank: number;
  nodes: NodeDescription[];
  /** By node rank: node 0 has a connection to each of the others, and they have one to it. */
  connections: Map<number, NodeConnection>;
}
