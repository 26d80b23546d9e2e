import type { Channel } from "../../protocol/channel.js";
import { Inbox } from "../../protocol/inbox.js";
import type { Body } from "./frames.js";

/** How far a sender may be ahead of what the receiver has taken. */
const WINDOW_BYTES = 4 * 2 ** 20;

/** Sends a frame, and gives its size. */
type Post = (body: Body, data?: Uint8Array) => number;

/** One of a link's channels. Each has its own flow control, so one whose reader is slow holds up no other. */
export class LinkChannel implements Channel<object, object> {
  readonly #id: number;
  readonly #post: Post;
  readonly #inbox = new Inbox<{ message: object; size: number }>();
  readonly #waitingSenders: (() => void)[] = [];
  #bytesAhead = 0;
  #bytesTaken = 0;
  #ended = false;

  constructor(id: number, post: Post) {
    this.#id = id;
    this.#post = post;
  }

  /** Either side has closed it, or the link has ended. What is sent from now on goes nowhere. */
  get hasEnded(): boolean {
    return this.#ended;
  }

  /** A message is an object that JSON can hold. Its field `data` may also be one or more bytes. */
  async send(message: object): Promise<void> {
    if (this.#ended) return;
    const data = "data" in message && message.data instanceof Uint8Array ? message.data : undefined;
    if (data) message = { ...message, data: undefined };
    this.#bytesAhead += this.#post({ type: "message", channel: this.#id, message }, data);
    if (this.#bytesAhead > WINDOW_BYTES) await new Promise<void>((go) => this.#waitingSenders.push(go));
  }

  async receive(): Promise<object> {
    const { message, size } = await this.#inbox.take();
    this.#bytesTaken += size;
    if (this.#bytesTaken >= WINDOW_BYTES / 4 && !this.#ended) {
      this.#post({ type: "credit", channel: this.#id, bytes: this.#bytesTaken });
      this.#bytesTaken = 0;
    }
    return message;
  }

  /** The peer still gets all that was sent before. */
  close(): void {
    if (!this.#ended) this.#post({ type: "close", channel: this.#id });
    this.end(new Error("the connection closed"));
  }

  deliver(message: object, size: number): void {
    this.#inbox.put({ message, size });
  }

  credit(bytes: number): void {
    this.#bytesAhead -= bytes;
    if (this.#bytesAhead <= WINDOW_BYTES) this.#releaseSenders();
  }

  end(reason: Error): void {
    this.#ended = true;
    this.#inbox.end(reason);
    this.#releaseSenders();
  }

  #releaseSenders(): void {
    for (const go of this.#waitingSenders.splice(0)) go();
  }
}
