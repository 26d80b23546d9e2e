import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { isLoopback, LOOPBACK } from "../../../support/system/addresses.js";
import { StoreTable } from "./table.js";
import * as wire from "./wire.js";

/** Every rank of a large job connects at about the same moment. The kernel lowers this to its own limit. */
const BACKLOG = 65_535;

/** Answers one client's requests, in their order. */
class StoreClient {
  readonly #socket: Socket;
  readonly #table: StoreTable;
  readonly #read: wire.RequestReader;
  #cancelWait?: () => void;

  constructor(socket: Socket, table: StoreTable) {
    this.#socket = socket;
    this.#table = table;
    this.#read = new wire.RequestReader(socket);
  }

  /** Rejects when the client has gone, or has sent a request that is refused. */
  async serve(onValidated: () => void): Promise<void> {
    if (!(await this.#read.isValidated())) return;
    onValidated();
    try {
      for (;;) {
        const reply = await this.#answer(await this.#read.query());
        if (reply) await this.#send(reply);
      }
    } finally {
      this.#cancelWait?.();
    }
  }

  async #answer(query: wire.Query): Promise<Buffer[] | void> {
    const [read, table] = [this.#read, this.#table];
    switch (query) {
      case "validate":
        await read.bytes(4);
        return;
      case "ping":
        return [await read.bytes(4)];
      case "set":
        return table.set(await read.key(), await read.value());
      case "multiSet":
        for (let left = await read.count(); left > 0; left--) table.set(await read.key(), await read.value());
        return;
      case "append":
        return table.append(await read.key(), await read.value());
      case "compareSet":
        return wire.withLength(table.compareSet(await read.key(), await read.value(), await read.value()));
      case "add":
        return [wire.int64(table.add(await read.key(), await read.integer()))];
      case "delete":
        return [wire.int64(table.delete(await read.key()) ? 1 : 0)];
      case "get":
        return wire.withLength(table.get(await read.key()));
      case "multiGet":
        return (await read.keys()).flatMap((key) => wire.withLength(table.get(key)));
      case "check":
        return [(await read.keys()).every((key) => table.has(key)) ? wire.READY : wire.NOT_READY];
      case "numKeys":
        return [wire.int64(table.keys.length)];
      case "listKeys": {
        const keys = table.keys.map((key) => Buffer.from(key, "latin1"));
        return [wire.int64(keys.length), ...keys.flatMap(wire.withLength)];
      }
      case "wait":
        return this.#replaceWait(table.wait(await read.keys(), this.#wake));
      case "barrier":
        return this.#replaceWait(table.barrier(await read.key(), await read.integer(), this.#wake));
      case "cancelWait":
        this.#replaceWait(undefined);
        return [wire.WAIT_CANCELED];
      case "queuePush":
        return table.push(await read.key(), await read.value());
      case "queueLength":
        return [wire.int64(table.queueLength(await read.key()))];
      case "queuePop": {
        const key = await read.key();
        const length = wire.int64(table.queueLength(key));
        const value = table.pop(key);
        return value ? [length, ...wire.withLength(value)] : [length];
      }
    }
  }

  #replaceWait(cancel: (() => void) | undefined): void {
    this.#cancelWait?.();
    this.#cancelWait = cancel;
  }

  readonly #wake = (): void => void this.#socket.write(wire.STOP_WAITING);

  /** Resolves when the kernel has it all, so a client that does not read cannot pile up replies. */
  #send(pieces: Buffer[]): Promise<unknown> {
    this.#socket.cork();
    for (const piece of pieces.slice(0, -1)) this.#socket.write(piece);
    const written = new Promise((resolve) => this.#socket.write(pieces.at(-1)!, resolve));
    this.#socket.uncork();
    return written;
  }
}

/** Serves the store at which one attempt's ranks meet, to c10d's own clients, without libtorch. */
export class StoreServer {
  /** Whether a client of c10d's has connected. */
  isInUse = false;

  readonly #table = new StoreTable();
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (socket) => void this.#serve(socket));
  #notify?: (message: string) => void;

  /** A client whose request is refused sees only its connection close. `notify` is told why, the first time. */
  constructor(notify: (message: string) => void) {
    this.#notify = notify;
  }

  /** On every interface unless `address` is loopback, since a host's name may resolve to an address that is not its own. */
  async listen(address: string, port: number): Promise<void> {
    const host = address === "localhost" ? LOOPBACK : isLoopback(address) ? address : undefined;
    await once(this.#server.listen({ host, port, backlog: BACKLOG }), "listening");
    this.#server.on("error", ({ message }) => this.#tell(`could not accept a client: ${message}`));
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #serve(socket: Socket): Promise<void> {
    this.#sockets.add(socket.on("error", () => {}));
    try {
      await new StoreClient(socket, this.#table).serve(() => (this.isInUse = true));
    } catch (error) {
      if (error instanceof wire.RefusedRequest) this.#tell(`refused a request, as ${error.message}`);
    }
    this.#sockets.delete(socket.destroy());
  }

  #tell(what: string): void {
    this.#notify?.(`The job's store ${what}.`);
    this.#notify = undefined;
  }
}
