import type { Socket } from "node:net";
import { type Channel, streamChannel } from "../../../protocol/channel.js";
import type { AgentEvent } from "../../../protocol/messages.js";
import { Inbox } from "../../../protocol/inbox.js";

export const PROTOCOL_VERSION = 1;

const HEARTBEAT_MS = 2000;
const SILENCE_LIMIT_MS = 20_000;

export interface NodeDescription {
  name: string;
  address: string;
  numProcesses: number;
}

/** Flags that must be equal on every node, by name. */
export interface SharedFlags {
  nnodes: number;
  [flag: string]: string | number;
}

/** What nodes say to each other. It needs no token, since no message makes a node run anything. */
export type NodeMessage =
  | { type: "join"; version: number; terms: SharedFlags; nodeRank?: number; node: NodeDescription }
  | { type: "waiting"; obstacle: string }
  | { type: "refused"; reason: string }
  | { type: "roster"; nodeRank: number; nodes: NodeDescription[] }
  | { type: "event"; node: number; event: AgentEvent }
  | { type: "lost"; node: number; reason: string }
  | { type: "heartbeat" };

export interface NodeConnection extends Channel<NodeMessage, NodeMessage> {
  /** The address of this end of the socket, which the other node is therefore able to reach. */
  localAddress: string;
  remoteAddress: string;
}

const plainAddress = (address = "") => address.replace(/^::ffff:/, "");

/** A channel to another node that also notices when that node falls silent. */
export function openConnection(socket: Socket): NodeConnection {
  const channel = streamChannel<NodeMessage, NodeMessage>(socket.setNoDelay());
  // Counts timer ticks and not elapsed time, so that the other node is not declared lost when this process was suspended.
  let silentTicks = 0;
  const timer = setInterval(() => {
    if (++silentTicks * HEARTBEAT_MS <= SILENCE_LIMIT_MS) void channel.send({ type: "heartbeat" });
    else socket.destroy(new Error(`it was silent for ${SILENCE_LIMIT_MS / 1000} s`));
  }, HEARTBEAT_MS).unref();
  socket.on("close", () => clearInterval(timer));

  const inbox = new Inbox<NodeMessage>();
  async function listen(): Promise<never> {
    for (;;) {
      const message = await channel.receive();
      silentTicks = 0;
      if (message.type !== "heartbeat") inbox.put(message);
    }
  }
  listen().catch((error: Error) => inbox.end(error));

  return {
    localAddress: plainAddress(socket.localAddress),
    remoteAddress: plainAddress(socket.remoteAddress),
    send: (message) => channel.send(message),
    receive: () => inbox.take(),
    // Not destroyed: with data unread that would reset the connection, and lose our last messages.
    close() {
      clearInterval(timer);
      socket.end().unref();
    },
  };
}
