import type { Connection } from "./connection.js";
import { type Body, encodeFrame, type Frame } from "./frames.js";

const HEARTBEAT_MS = 1000;
/** A connection that is silent for this many heartbeats is dropped, so that the dialer makes a new one. */
const STALE_HEARTBEATS = 8;
const CLOSE_TIMEOUT_MS = 5000;
/** For this long after a silence, a connection that closes may have been dropped as stale by a peer that lives. */
const UNSETTLED_HEARTBEATS = 20;
const SHORT_SILENCE_HEARTBEATS = 3;

export interface SessionLimits {
  peerTimeoutMs: number;
  /** A peer that hangs up on a healthy connection has died, unless it is back within this time. */
  redialTimeoutMs?: number;
}

/** The peer ended the link on purpose. The message is the reason that it gave. */
export class ClosedByPeer extends Error {}

/** Nothing came from the peer in time. It may still be alive. */
export class Silence extends Error {}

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
  peerTimeoutMs: number;
  /** Told when the peer has been silent for some seconds, and when it is heard again. */
  onSilence?: (isSilent: boolean) => void;

  readonly #listener: SessionListener;
  readonly #redialTimeoutMs?: number;
  readonly #heartbeat = setInterval(() => this.#onHeartbeat(), HEARTBEAT_MS);
  /** The last frames that we sent, which the peer may not have. */
  readonly #unacknowledged: Buffer[] = [];
  #sent = 0;
  #received = 0;
  // Counting our own heartbeats, and not time, means that a pause of this process is not held against the peer.
  #silentHeartbeats = 0;
  #settledHeartbeats = Infinity;
  #redialTimer?: NodeJS.Timeout;
  #connection?: Connection;
  #state: "open" | "closing" | "closed-by-peer" | "closed" = "open";
  #closeTimer?: NodeJS.Timeout;
  #resolveClosed!: () => void;

  constructor({ peerTimeoutMs, redialTimeoutMs }: SessionLimits, listener: SessionListener) {
    this.peerTimeoutMs = peerTimeoutMs;
    this.#redialTimeoutMs = redialTimeoutMs;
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
    if (!this.#heartbeat.hasRef()) connection.unref();
    this.#hear();
    this.droppedAt = undefined;
    clearTimeout(this.#redialTimer);
    for (const frame of this.#unacknowledged) connection.send(frame);
    try {
      for (;;) this.#take(await connection.receive());
    } catch {
      connection.close();
      if (connection === this.#connection) this.#onDrop();
      if (this.#state === "closed-by-peer") this.#finish();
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

  /** From now on, it does not keep this process alive. */
  unref(): void {
    this.#heartbeat.unref();
    this.#connection?.unref();
  }

  close(reason: string): void {
    this.post({ type: "end", reason });
    this.#startClosing("closing", new Error("the connection closed"));
  }

  abandon(reason: Error): void {
    this.#startClosing("closing", reason);
    this.#finish();
  }

  #take(frame: Frame): void {
    const { header } = frame;
    if (!("received" in header)) throw new Error("a frame was out of place");
    this.#hear();
    this.#unacknowledged.splice(0, this.#unacknowledged.length - (this.#sent - header.received));
    if (header.type !== "heartbeat" && header.number === this.#received + 1) {
      this.#received++;
      if (header.type !== "end") this.#listener.onBody(header, frame);
      else this.#answerEnd(header.reason);
    }
    if (this.#state === "closing" && this.#unacknowledged.length === 0) this.#finish();
  }

  /** The side that sent "end" hangs up once that is acknowledged. If both sent one, neither waits for that. */
  #answerEnd(reason: string): void {
    this.#sendHeartbeat();
    if (this.#state === "closing") this.#unacknowledged.length = 0;
    this.#startClosing("closed-by-peer", new ClosedByPeer(reason));
  }

  #onHeartbeat(): void {
    this.#settledHeartbeats =
      ++this.#silentHeartbeats > SHORT_SILENCE_HEARTBEATS ? 0 : this.#settledHeartbeats + 1;
    if (this.#silentHeartbeats === STALE_HEARTBEATS) this.onSilence?.(true);
    if (this.#silentHeartbeats * HEARTBEAT_MS > this.peerTimeoutMs)
      this.abandon(new Silence(`nothing came from it for ${this.peerTimeoutMs / 1000} s`));
    else if (this.#silentHeartbeats % STALE_HEARTBEATS === 0) this.#connection?.close();
    else this.#sendHeartbeat();
  }

  #hear(): void {
    if (this.#silentHeartbeats >= STALE_HEARTBEATS) this.onSilence?.(false);
    this.#silentHeartbeats = 0;
  }

  #onDrop(): void {
    this.droppedAt = performance.now();
    if (
      this.isClosed ||
      this.#redialTimeoutMs === undefined ||
      this.#settledHeartbeats < UNSETTLED_HEARTBEATS
    )
      return;
    const giveUp = () => this.abandon(new Error("its connection closed"));
    this.#redialTimer = setTimeout(giveUp, this.#redialTimeoutMs).unref();
  }

  #sendHeartbeat(): void {
    this.#connection?.send(encodeFrame({ type: "heartbeat", received: this.#received }));
  }

  #startClosing(state: "closing" | "closed-by-peer", reason: Error): void {
    if (this.#state !== "open") return;
    this.#state = state;
    this.#closeTimer = setTimeout(() => this.#finish(), CLOSE_TIMEOUT_MS);
    this.#listener.onEnd(reason);
  }

  #finish(): void {
    this.#state = "closed";
    clearInterval(this.#heartbeat);
    clearTimeout(this.#closeTimer);
    clearTimeout(this.#redialTimer);
    this.#unacknowledged.length = 0;
    this.#connection?.close();
    this.#resolveClosed();
  }
}
