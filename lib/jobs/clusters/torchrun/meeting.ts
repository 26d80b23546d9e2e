import type { Link, NodeDescription, Terms } from "./link.js";

export interface RendezvousOptions {
  host: string;
  port: number;
  /** Left out, the node that has the address `host` is node 0, and the others are ranked as they arrive. */
  nodeRank?: number;
  /** Overrides our guess at whether this node has that address. */
  isHost?: boolean;
  localAddress?: string;
  timeoutMs: number;
  terms: Terms;
}

/** A rendezvous in progress. */
export interface Rendezvous extends RendezvousOptions {
  self: NodeDescription;
  /** Aborts when the wait is over. */
  signal: AbortSignal;
  /** What we are still waiting for, in words. */
  obstacle: string;
}

/** A rendezvous that is complete. */
export interface Meeting {
  nodeRank: number;
  nodes: NodeDescription[];
  /** By node rank: node 0 has a link to each of the others, and they have one to it. */
  links: Map<number, Link>;
}
