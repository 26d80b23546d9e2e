/**
 * What nodes say to each other, beside the agent's own commands and events. Their link has no secret, as PyTorch's
 * store has none, so no message makes a node run anything or give out a file that it has not offered.
 */
import type { Channel } from "../../../protocol/channel.js";
import type { Outcome } from "../cluster.js";

export const PUBLIC_TOKEN = "torchrun";
export const NODE_TOPIC = "node";

export interface RendezvousOptions {
  host: string;
  port: number;
  /** Left out, the node that has the address `host` is node 0, and the others are ranked as they arrive. */
  nodeRank?: number;
  /** Overrides our guess at whether this node has that address. */
  isHost?: boolean;
  localAddress?: string;
  numProcesses: number;
  minNodes: number;
  maxNodes: number;
  /** How long to wait for `minNodes`. */
  timeoutMs: number;
  /** At the start, how long to wait for more than that. */
  lastCallMs: number;
  hostTimeoutMs: number;
  /** The flags that must be equal on every node, by name. */
  terms: Record<string, string | number>;
}

export interface JoinRequest extends Pick<RendezvousOptions, "terms" | "nodeRank" | "numProcesses"> {
  type: "join";
  version: string;
  name: string;
  /** Left out, it is the one that its connection comes from. */
  address?: string;
}

/** `cancel` says that a person has stopped the node. */
export type ToNodeZero = JoinRequest | { type: "cancel" };

export type FromNodeZero =
  | { type: "refused"; reason: string }
  /** The store may take over the first port, so a connection that drops is made again at `redialPort`. */
  | { type: "admitted"; name: string; redialPort: number }
  | { type: "notice"; message: string }
  | ({ type: "outcome" } & Outcome);

export type NodeChannel = Channel<FromNodeZero, ToNodeZero>;
export type NodeZeroChannel = Channel<ToNodeZero, FromNodeZero>;

/** A wait is worth a notice once it has lasted this long. */
export const QUIET_WAIT_MS = 10_000;

export function timedOut({ host, port }: RendezvousOptions, timeoutMs: number, obstacle: string): Error {
  return new Error(`The rendezvous at ${host}:${port} timed out after ${timeoutMs / 1000} s: ${obstacle}.`);
}
