import type { Duplex } from "node:stream";
import { Inbox } from "../../protocol/inbox.js";
import { encryptAsClient, encryptAsServer } from "./encryption.js";
import { decodeFrame, type Frame } from "./frames.js";
import { answerCall, type Call, openCall } from "./grpc.js";

const HANDSHAKE_TIMEOUT_MS = 15_000;

/** Frames over one stream, for as long as that lasts. */
export class Connection {
  readonly #stream: Duplex;
  readonly #frames = new Inbox<Frame>();
  readonly #closed = new AbortController();
  readonly #deadline = setTimeout(() => this.close(new Error("it did not answer")), HANDSHAKE_TIMEOUT_MS);
  #encrypted?: Duplex;
  #call?: Call;

  /** Takes over `stream`. Unless a frame arrives in good time, the connection closes. */
  constructor(stream: Duplex) {
    this.#stream = stream;
    // TLS may have a better reason for the same ending, and gets to give it first.
    stream.on("error", (error) => this.close(error)).on("close", () => setImmediate(() => this.close()));
    if (stream.destroyed) this.close();
  }

  async start(side: "client" | "server", token: string): Promise<void> {
    const { signal } = this.#closed;
    const [encrypt, call] = side === "client" ? [encryptAsClient, openCall] : [encryptAsServer, answerCall];
    try {
      signal.throwIfAborted();
      this.#encrypted = (await encrypt(this.#stream, token, signal)).on("close", () => this.close());
      this.#call = await call(this.#encrypted, signal);
    } catch (error) {
      this.close(error as Error);
      throw signal.reason;
    }
    this.#call.on("data", (bytes: Buffer) => this.#read(bytes));
    for (const ending of ["end", "error", "cancelled"]) this.#call.on(ending, () => this.close());
  }

  /** `frame` is from `encodeFrame`. */
  send(frame: Buffer): void {
    if (!this.#closed.signal.aborted) this.#call!.write(frame);
  }

  /** The next frame. Once there can be no more, rejects with the reason. */
  receive(): Promise<Frame> {
    return this.#frames.take();
  }

  close(reason = new Error("the connection closed")): void {
    clearTimeout(this.#deadline);
    this.#closed.abort(reason);
    this.#frames.end(reason);
    this.#encrypted?.destroy();
    this.#stream.destroy();
  }

  #read(bytes: Buffer): void {
    clearTimeout(this.#deadline);
    try {
      this.#frames.put(decodeFrame(bytes));
    } catch (error) {
      this.close(error as Error);
    }
  }
}
