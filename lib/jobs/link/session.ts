import type { Connection } from "./connection.js";
import { type Body, encodeFrame, type Frame } from "./frames.js";

const HEARTBEAT_MS = 1000;
/** A connection that is silent for this many beats is dropped, so that the dialer makes a new one. */
const STALE_BEATS = 8;
const GOODBYE_TIMEOUT_MS = 5000;

/** The peer ended the link on purpose. The message is the reason that it gave. */
export class Goodbye extends Error {}

export interface SessionListener {
  onBody(body: Body, frame: Frame): void;
  /** Called once, when no more will come. */
  onEnd(reason: Error): void;
}

/** Delivers frames once each and in order, over one connection after another, and notices a peer that is lost. */
export class Session {
  /** Resolves when the last connection has closed. */
  readonly closed: Promise<void>;

  /** Since when there has been no connection, by `performance.now()`. */
  droppedAt?: number;

  readonly #listener: SessionListener;
  readonly #patienceMs: number;
  readonly #heart = setInterval(() => this.#beat(), HEARTBEAT_MS);
  /** The last frames that we sent, which the peer may not have. */
  readonly #unacknowledged: Buffer[] = [];
  #sent = 0;
  #received = 0;
  // Counting beats, not time, means that a pause of our own is not held against the peer.
  #silentBeats = 0;
  #connection?: Connection;
  #state: "open" | "leaving" | "left-by-peer" | "closed" = "open";
  #goodbyeTimer?: NodeJS.Timeout;
  #resolveClosed!: () => void;

  constructor(patienceMs: number, listener: SessionListener) {
    this.#patienceMs = patienceMs;
    this.#listener = listener;
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
  }

  get isClosed(): boolean {
    return this.#state === "closed";
  }

  /** Goes on over this connection, and resolves when it has dropped. */
  async use(connection: Connection): Promise<void> {
    if (this.isClosed) return connection.close();
    this.#connection?.close();
    this.#connection = connection;
    this.#silentBeats = 0;
    this.droppedAt = undefined;
    for (const frame of this.#unacknowledged) connection.send(frame);
    try {
      for (;;) this.#take(await connection.receive());
    } catch {
      connection.close();
      if (connection === this.#connection) this.droppedAt = performance.now();
      if (this.#state === "left-by-peer") this.#close();
    }
  }

  /** Gives the size of the frame. */
  post(body: Body, data?: Uint8Array): number {
    if (this.#state !== "open") return 0;
    const frame = encodeFrame({ ...body, number: this.#sent + 1, received: this.#received }, data);
    this.#sent++;
    this.#unacknowledged.push(frame);
    this.#connection?.send(frame);
    return frame.length;
  }

  leave(reason: string): void {
    this.post({ type: "goodbye", reason });
    this.#windDown("leaving", new Error("the connection closed"));
  }

  abandon(reason: Error): void {
    this.#windDown("leaving", reason);
    this.#close();
  }

  #take(frame: Frame): void {
    const { header } = frame;
    if (!("received" in header)) throw new Error("a frame was out of place");
    this.#silentBeats = 0;
    this.#unacknowledged.splice(0, this.#unacknowledged.length - (this.#sent - header.received));
    if (header.type !== "heartbeat" && header.number === this.#received + 1) {
      this.#received++;
      if (header.type !== "goodbye") this.#listener.onBody(header, frame);
      else this.#answerGoodbye(header.reason);
    }
    if (this.#state === "leaving" && this.#unacknowledged.length === 0) this.#close();
  }

  /** The side that leaves hangs up once it knows that its goodbye has arrived. If both leave, both know already. */
  #answerGoodbye(reason: string): void {
    this.#sendHeartbeat();
    if (this.#state === "leaving") this.#unacknowledged.length = 0;
    this.#windDown("left-by-peer", new Goodbye(reason));
  }

  #beat(): void {
    if (++this.#silentBeats * HEARTBEAT_MS > this.#patienceMs)
      this.abandon(new Error(`nothing came from it for ${this.#patienceMs / 1000} s`));
    else if (this.#silentBeats % STALE_BEATS === 0) this.#connection?.close();
    else this.#sendHeartbeat();
  }

  #sendHeartbeat(): void {
    this.#connection?.send(encodeFrame({ type: "heartbeat", received: this.#received }));
  }

  #windDown(state: "leaving" | "left-by-peer", reason: Error): void {
    if (this.#state !== "open") return;
    this.#state = state;
    this.#goodbyeTimer = setTimeout(() => this.#close(), GOODBYE_TIMEOUT_MS);
    this.#listener.onEnd(reason);
  }

  #close(): void {
    this.#state = "closed";
    clearInterval(this.#heart);
    clearTimeout(this.#goodbyeTimer);
    this.#unacknowledged.length = 0;
    this.#connection?.close();
    this.#resolveClosed();
  }
}
