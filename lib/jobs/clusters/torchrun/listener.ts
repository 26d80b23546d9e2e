import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isLoopback } from "../../../support/system/addresses.js";
import { isThisHost } from "./addresses.js";
import type { RendezvousOptions } from "./messages.js";

/** The agent frees the port a moment after it is told to. */
const [REOPEN_TRIES, REOPEN_PAUSE_MS] = [50, 100];

/** Node 0's two ports: the user's, at which nodes join, and a free one, at which they reconnect. */
export class NodeListener {
  readonly #options: RendezvousOptions;
  readonly #joins = this.#createServer();
  readonly #redials = this.#createServer();
  /** Those that came before there was a taker. */
  readonly #early: Socket[] = [];
  #take = (socket: Socket): void => void this.#early.push(socket.unref());

  /** Undefined if this node is not node 0. It does not keep the process alive. */
  static async openIfNodeZero(options: RendezvousOptions): Promise<NodeListener | undefined> {
    const { host, port, nodeRank, isHost } = options;
    if (!(nodeRank === undefined ? (isHost ?? (await isThisHost(host))) : nodeRank === 0)) return undefined;
    const listener = new NodeListener(options);
    try {
      await listener.#listen(listener.#joins, port);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EADDRINUSE" && nodeRank === undefined && !isHost) return undefined;
      throw new Error(`Node 0 cannot listen on port ${port} (${code}). Choose another port for this job.`);
    }
    await listener.#listen(listener.#redials, 0);
    return listener;
  }

  private constructor(options: RendezvousOptions) {
    this.#options = options;
  }

  get redialPort(): number {
    return (this.#redials.address() as AddressInfo).port;
  }

  get takesJoins(): boolean {
    return this.#joins.listening;
  }

  handTo(take: (socket: Socket) => void): void {
    this.#take = take;
    for (const socket of this.#early.splice(0)) take(socket.ref());
  }

  /** Frees the user's port for the store. */
  pauseJoins(): void {
    this.#joins.close();
  }

  async resumeJoins(): Promise<void> {
    for (let tries = 1; !this.takesJoins; tries++) {
      await this.#listen(this.#joins, this.#options.port).catch((error: unknown) =>
        tries < REOPEN_TRIES ? sleep(REOPEN_PAUSE_MS) : Promise.reject(error),
      );
    }
  }

  close(): void {
    for (const server of [this.#joins, this.#redials]) server.close();
  }

  #createServer(): Server {
    return createServer({ noDelay: true }, (socket) => this.#take(socket.on("error", () => {}))).unref();
  }

  /** A host's own name often resolves to loopback, so we bind to loopback only if `host` is literally that. */
  async #listen(server: Server, port: number): Promise<void> {
    const { host } = this.#options;
    await once(server.listen(port, isLoopback(host) ? host : undefined), "listening");
  }
}
