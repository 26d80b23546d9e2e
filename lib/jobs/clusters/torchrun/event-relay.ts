import type { AgentChannel, AgentEvent } from "../../../protocol/messages.js";
import { Inbox } from "../../../protocol/inbox.js";
import type { NodeConnection, NodeMessage } from "./connection.js";
import type { Membership } from "./types.js";

/**
 * Copies each agent's events to all the other nodes, through node 0. Every node runs a supervisor that commands only
 * its own agent. Since all of them see the same rank exits, they all stop or restart together. Logs and reports are
 * not copied.
 */
export class EventRelay {
  readonly #membership: Membership;
  readonly #inboxes: Inbox<AgentEvent>[];

  constructor(membership: Membership) {
    this.#membership = membership;
    this.#inboxes = membership.nodes.map(() => new Inbox());
    for (const [node, connection] of membership.connections) {
      this.#listen(connection).catch(({ message: reason }: Error) => {
        this.#accept({ type: "lost", node, reason }, connection);
        if (node === 0) this.#endAll(new Error(`it was reached through node 0, and ${reason}`));
      });
    }
  }

  /** This node's agent, with its events copied to the other nodes. */
  share(agent: AgentChannel): AgentChannel {
    const node = this.#membership.nodeRank;
    return {
      ...agent,
      receive: async () => {
        const event = await agent.receive();
        if (!["output", "draw", "report"].includes(event.type))
          this.#broadcast({ type: "event", node, event });
        return event;
      },
    };
  }

  /** A read-only channel for another node's agent. Commands are dropped, as that node's supervisor sends the same ones. */
  watch(node: number): AgentChannel {
    const inbox = this.#inboxes[node]!;
    return {
      send: async () => {},
      receive: () => inbox.take(),
      close: () => inbox.end(new Error("it was let go")),
    };
  }

  /** Tells the other nodes why this one is going, and stops waiting for them. */
  leave(reason: string): void {
    this.#broadcast({ type: "lost", node: this.#membership.nodeRank, reason });
    this.#endAll(new Error(reason));
    for (const connection of this.#membership.connections.values()) connection.close();
  }

  async #listen(connection: NodeConnection): Promise<never> {
    for (;;) this.#accept(await connection.receive(), connection);
  }

  #accept(message: NodeMessage, source: NodeConnection): void {
    if (message.type === "event") this.#inboxes[message.node]?.put(message.event);
    else if (message.type === "lost") this.#inboxes[message.node]?.end(new Error(message.reason));
    else return;
    this.#broadcast(message, source);
  }

  #broadcast(message: NodeMessage, except?: NodeConnection): void {
    for (const connection of this.#membership.connections.values())
      if (connection !== except) void connection.send(message);
  }

  #endAll(reason: Error): void {
    for (const inbox of this.#inboxes) inbox.end(reason);
  }
}
