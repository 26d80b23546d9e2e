import type { Duplex } from "node:stream";
import { Inbox } from "../../protocol/inbox.js";
import { encryptAsClient, encryptAsServer } from "./encryption.js";
import { type Frame, FrameReader } from "./frames.js";

const HANDSHAKE_TIMEOUT_MS = 15_000;

/** Encrypted frames over one socket or tunnel, for as long as that lasts. */
export class Connection {
  readonly #stream: Duplex;
  readonly #reader = new FrameReader();
  readonly #frames = new Inbox<Frame>();
  readonly #closed = new AbortController();
  readonly #deadline = setTimeout(() => this.close(new Error("it did not answer")), HANDSHAKE_TIMEOUT_MS);
  #encrypted?: Duplex;

  /** Takes over `stream`. Unless a frame arrives in good time, the connection closes. */
  constructor(stream: Duplex) {
    this.#stream = stream;
    // Closing waits a turn, because TLS may report the same ending with a better reason, such as a wrong token.
    stream.on("error", (error) => this.close(error)).on("close", () => setImmediate(() => this.close()));
    if (stream.destroyed) this.close();
  }

  async start(side: "client" | "server", token: string): Promise<void> {
    const { signal } = this.#closed;
    const encrypt = side === "client" ? encryptAsClient : encryptAsServer;
    try {
      signal.throwIfAborted();
      this.#encrypted = await encrypt(this.#stream, token, signal);
    } catch (error) {
      this.close(error as Error);
      throw signal.reason;
    }
    this.#encrypted.on("data", (chunk: Buffer) => this.#read(chunk));
    for (const ending of ["end", "close"]) this.#encrypted.on(ending, () => this.close());
  }

  /** `frame` is from `encodeFrame`. */
  send(frame: Buffer): void {
    if (!this.#closed.signal.aborted) this.#encrypted!.write(frame);
  }

  /** The next frame. Once there can be no more, rejects with the reason. */
  receive(): Promise<Frame> {
    return this.#frames.take();
  }

  unref(): void {
    (this.#stream as Duplex & { unref?(): void }).unref?.();
  }

  close(reason = new Error("the connection closed")): void {
    clearTimeout(this.#deadline);
    this.#closed.abort(reason);
    this.#frames.end(reason);
    this.#encrypted?.destroy();
    this.#stream.destroy();
  }

  #read(chunk: Buffer): void {
    clearTimeout(this.#deadline);
    try {
      for (const frame of this.#reader.read(chunk)) this.#frames.put(frame);
    } catch (error) {
      this.close(error as Error);
    }
  }
}
