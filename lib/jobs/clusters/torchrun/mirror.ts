import type { AgentChannel, AgentEvent } from "../../../protocol/messages.js";
import { Inbox } from "../../../protocol/inbox.js";
import type { Link, NodeMessage } from "./link.js";
import type { Meeting } from "./meeting.js";

/**
 * Shows each node's supervisor the events of every node's agent, by way of node 0. Each supervisor commands only its
 * own agent, but as all see the same exits, all come to the same decisions. Logs and reports stay on their node.
 */
export class Mirror {
  readonly #meeting: Meeting;
  readonly #inboxes: Inbox<AgentEvent>[];

  constructor(meeting: Meeting) {
    this.#meeting = meeting;
    this.#inboxes = meeting.nodes.map(() => new Inbox());
    for (const [node, link] of meeting.links) {
      this.#listen(link).catch(({ message: reason }: Error) => {
        this.#accept({ type: "lost", node, reason }, link);
        if (node === 0) this.#endAll(new Error(`it was reached through node 0, and ${reason}`));
      });
    }
  }

  /** This node's agent, with its events copied to the other nodes. */
  share(agent: AgentChannel): AgentChannel {
    const node = this.#meeting.nodeRank;
    return {
      ...agent,
      receive: async () => {
        const event = await agent.receive();
        if (event.type !== "output" && event.type !== "report")
          this.#broadcast({ type: "event", node, event });
        return event;
      },
    };
  }

  /** Another node's agent. It has its commands from its own supervisor. */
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
    this.#broadcast({ type: "lost", node: this.#meeting.nodeRank, reason });
    this.#endAll(new Error(reason));
    for (const link of this.#meeting.links.values()) link.close();
  }

  async #listen(link: Link): Promise<never> {
    for (;;) this.#accept(await link.receive(), link);
  }

  #accept(message: NodeMessage, source: Link): void {
    if (message.type === "event") this.#inboxes[message.node]?.put(message.event);
    else if (message.type === "lost") this.#inboxes[message.node]?.end(new Error(message.reason));
    else return;
    this.#broadcast(message, source);
  }

  #broadcast(message: NodeMessage, except?: Link): void {
    for (const link of this.#meeting.links.values()) if (link !== except) void link.send(message);
  }

  #endAll(reason: Error): void {
    for (const inbox of this.#inboxes) inbox.end(reason);
  }
}
