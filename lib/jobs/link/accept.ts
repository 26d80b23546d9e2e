import type { Duplex } from "node:stream";
import { Connection } from "./connection.js";
import { encodeFrame } from "./frames.js";
import { Link, type LinkOptions } from "./link.js";
import type { SessionLimits } from "./session.js";

type AcceptorOptions = LinkOptions & Partial<SessionLimits>;

/** The other end of `dialLink`. It listens nowhere itself: hand it each stream that your server accepts. */
export class LinkAcceptor {
  readonly #options: AcceptorOptions;
  readonly #onLink: (link: Link, stream: Duplex) => void;
  readonly #links = new Map<string, Link>();
  /** Those that belong to no link yet. */
  readonly #pending = new Set<Connection>();

  /** `onLink` is called once for each peer that has the token, with the stream of its first connection. */
  constructor(options: AcceptorOptions, onLink: (link: Link, stream: Duplex) => void) {
    this.#options = options;
    this.#onLink = onLink;
  }

  /** Takes over the stream. Whatever is wrong with it, it is only closed. */
  take(stream: Duplex): void {
    const connection = new Connection(stream);
    this.#pending.add(connection);
    void this.#admit(connection, stream)
      .catch(() => connection.close())
      .finally(() => this.#pending.delete(connection));
  }

  /** Closes every link, as `Link.close` does, and every other connection. */
  async close(reason?: string): Promise<void> {
    for (const connection of this.#pending) connection.close();
    await Promise.all(Array.from(this.#links.values(), (link) => link.close(reason)));
  }

  async #admit(connection: Connection, stream: Duplex): Promise<void> {
    await connection.start("server", this.#options.token);
    const { header } = await connection.receive();
    if (header.type !== "hello") throw new Error("it did not say hello");
    const known = this.#links.get(header.id);
    if (header.resumes && !known) {
      connection.send(encodeFrame({ type: "refused", reason: "it has given up on this connection" }));
      // The dialer hangs up once it has read that.
      await connection.receive();
      return connection.close();
    }

    const link = known ?? new Link("server", this.#options);
    connection.send(encodeFrame({ type: "accepted" }));
    void link.session.use(connection);
    if (known) return;
    this.#links.set(header.id, link);
    void link.session.closed.then(() => this.#links.delete(header.id));
    this.#onLink(link, stream);
  }
}
