import type { Channel } from "../../protocol/channel.js";
import { Inbox } from "../../protocol/inbox.js";
import type { Body, Frame } from "./frames.js";
import { Lane } from "./lane.js";
import { Session } from "./session.js";

export interface LinkOptions {
  /** Both sides need the same one. */
  token: string;
  /** How long the peer may be out of reach before it counts as lost. The default is 20 seconds. */
  patienceMs?: number;
}

export const DEFAULT_PATIENCE_MS = 20_000;

/**
 * An encrypted tie between two processes that outlasts its connections. Either side opens channels on it, each for
 * a topic. `dialLink` and `LinkAcceptor` make the two ends, which from then on are alike.
 */
export class Link {
  /** Resolves to the reason when no more can come. It is a `Goodbye` if the peer closed the link. */
  readonly ended: Promise<Error>;
  /** For `dialLink` and `LinkAcceptor`, which supply its connections. */
  readonly session: Session;

  readonly #lanes = new Map<number, Lane>();
  readonly #arrivals = new Map<string, Inbox<Lane>>();
  #nextLane: number;
  #ending?: Error;

  constructor(side: "client" | "server", { patienceMs = DEFAULT_PATIENCE_MS }: LinkOptions) {
    // One side numbers its lanes with odd numbers and the other with even ones.
    this.#nextLane = side === "client" ? 1 : 2;
    let announceEnd: (reason: Error) => void;
    this.ended = new Promise((resolve) => (announceEnd = resolve));
    this.session = new Session(patienceMs, {
      onBody: (body, frame) => this.#route(body, frame),
      onEnd: (reason) => {
        this.#ending = reason;
        for (const each of [...this.#lanes.values(), ...this.#arrivals.values()]) each.end(reason);
        announceEnd(reason);
      },
    });
  }

  /** A new channel, whose other end the peer gets from `accept(topic)`. */
  open<Outgoing extends object, Incoming extends object>(topic: string): Channel<Outgoing, Incoming> {
    const id = this.#nextLane;
    this.#nextLane += 2;
    this.session.post({ type: "open", lane: id, topic });
    return this.#addLane(id) as Channel<object, object> as Channel<Outgoing, Incoming>;
  }

  /** The next channel that the peer opens for this topic. A topic has one caller at a time. */
  async accept<Outgoing extends object, Incoming extends object>(
    topic: string,
  ): Promise<Channel<Outgoing, Incoming>> {
    return (await this.#arrivalsFor(topic).take()) as Channel<object, object> as Channel<Outgoing, Incoming>;
  }

  /** Ends the link after all that was sent, and tells the peer why. Resolves when nothing of it is left. */
  close(reason = "the connection closed"): Promise<void> {
    this.session.leave(reason);
    return this.session.closed;
  }

  /** Ends the link at once, for a peer that is known to be gone. */
  abandon(reason: Error): void {
    this.session.abandon(reason);
  }

  #route(body: Body, { data, size }: Frame): void {
    if (this.#ending || body.type === "goodbye") return;
    if (body.type === "open") return this.#arrivalsFor(body.topic).put(this.#addLane(body.lane));
    const lane = this.#lanes.get(body.lane);
    if (body.type === "message") lane?.deliver(data ? { ...body.message, data } : body.message, size);
    else if (body.type === "credit") lane?.credit(body.bytes);
    else if (this.#lanes.delete(body.lane)) lane!.end(new Error("the connection closed"));
  }

  #addLane(id: number): Lane {
    const lane = new Lane(id, (body, data) => {
      if (body.type === "close") this.#lanes.delete(id);
      return this.session.post(body, data);
    });
    if (this.#ending) lane.end(this.#ending);
    else this.#lanes.set(id, lane);
    return lane;
  }

  #arrivalsFor(topic: string): Inbox<Lane> {
    const arrivals = this.#arrivals.get(topic) ?? new Inbox();
    this.#arrivals.set(topic, arrivals);
    if (this.#ending) arrivals.end(this.#ending);
    return arrivals;
  }
}
