import { Inbox } from "../../protocol/inbox.js";
import type { Body, Frame } from "./frames.js";
import { LinkChannel } from "./channel.js";
import { Session, type SessionLimits } from "./session.js";

export interface LinkOptions {
  /** Both sides need the same one. */
  token: string;
  /** How long the peer may be out of reach before it counts as lost. The default is 20 seconds. */
  peerTimeoutMs?: number;
}

export const DEFAULT_PEER_TIMEOUT_MS = 20_000;

/**
 * Encrypted channels between two processes, which go on over a new connection when one drops. Either side opens
 * them, each for a topic. `dialLink` and `LinkAcceptor` make the two ends, which from then on are alike.
 */
export class Link {
  /** Resolves to the reason when no more can come. It is a `ClosedByPeer` if the peer closed the link. */
  readonly ended: Promise<Error>;
  /** For `dialLink` and `LinkAcceptor`, which supply its connections. */
  readonly session: Session;

  readonly #channels = new Map<number, LinkChannel>();
  /** By topic, those that the peer has opened and we have not yet accepted. */
  readonly #opened = new Map<string, Inbox<LinkChannel>>();
  #nextChannel: number;
  #ending?: Error;

  constructor(
    side: "client" | "server",
    { peerTimeoutMs = DEFAULT_PEER_TIMEOUT_MS, redialTimeoutMs }: Partial<SessionLimits>,
  ) {
    // One side numbers its channels with odd numbers and the other with even ones.
    this.#nextChannel = side === "client" ? 1 : 2;
    let announceEnd: (reason: Error) => void;
    this.ended = new Promise((resolve) => (announceEnd = resolve));
    this.session = new Session(
      { peerTimeoutMs, redialTimeoutMs },
      {
        onBody: (body, frame) => this.#route(body, frame),
        onEnd: (reason) => {
          this.#ending = reason;
          for (const each of [...this.#channels.values(), ...this.#opened.values()]) each.end(reason);
          announceEnd(reason);
        },
      },
    );
  }

  /** A new channel, whose other end the peer gets from `accept(topic)`. */
  open(topic: string): LinkChannel {
    const id = this.#nextChannel;
    this.#nextChannel += 2;
    this.session.post({ type: "open", channel: id, topic });
    return this.#addChannel(id);
  }

  /** The next channel that the peer opens for this topic. A topic has one caller at a time. */
  accept(topic: string): Promise<LinkChannel> {
    return this.#openedFor(topic).take();
  }

  /** Ends the link after all that was sent, and tells the peer why. Resolves when nothing of it is left. */
  close(reason = "the connection closed"): Promise<void> {
    this.session.close(reason);
    return this.session.closed;
  }

  /** Ends the link at once, for a peer that is known to be gone. */
  abandon(reason: Error): void {
    this.session.abandon(reason);
  }

  #route(body: Body, { data, size }: Frame): void {
    if (this.#ending || body.type === "end") return;
    if (body.type === "open") return this.#openedFor(body.topic).put(this.#addChannel(body.channel));
    const channel = this.#channels.get(body.channel);
    if (body.type === "message") channel?.deliver(data ? { ...body.message, data } : body.message, size);
    else if (body.type === "credit") channel?.credit(body.bytes);
    else if (this.#channels.delete(body.channel)) channel!.end(new Error("the connection closed"));
  }

  #addChannel(id: number): LinkChannel {
    const channel = new LinkChannel(id, (body, data) => {
      if (body.type === "close") this.#channels.delete(id);
      return this.session.post(body, data);
    });
    if (this.#ending) channel.end(this.#ending);
    else this.#channels.set(id, channel);
    return channel;
  }

  #openedFor(topic: string): Inbox<LinkChannel> {
    const opened = this.#opened.get(topic) ?? new Inbox();
    this.#opened.set(topic, opened);
    if (this.#ending) opened.end(this.#ending);
    return opened;
  }
}
