import { closeSync } from "node:fs";
import { isLoopback, LOOPBACK } from "../../support/system/addresses.js";
import { usesRunState } from "../../support/system/run-state.js";
import { agentStoreIn } from "../../protocol/rank.js";
import { launcherServes } from "../../rank/agent-store.js";
import { addon } from "../../addon/addon.js";
import { inBackground } from "../../addon/background.js";
import type { NativeStore } from "../../addon/distributed-api.js";
import { makeRoomForObject } from "../../torch/memory.js";
import { checkInteger, checkType } from "../../support/validation/arguments.js";
import { checkBoolean, integerFrom, orNull } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { TIMEOUT_CHECKS } from "../waiting.js";
import { waitForServer } from "./server-address.js";
import { Connection, type OpenStore } from "./connection.js";
import { defaultStoreTimeoutMs, Store, type StoreOptions } from "./store.js";

export interface TCPStoreOptions extends StoreOptions {
  /** Whether this process serves the store. The default is false. */
  isMaster?: boolean;
  /** The server's first call waits until this many processes, itself included, have connected. */
  worldSize?: number | null;
}

/**
 * Closes a dropped server, but only once the event loop has turned. V8 may collect a store that a
 * function makes no further use of, while that function still trains and other processes still need the server.
 */
const servers = new FinalizationRegistry<NativeStore>((native) => {
  void inBackground<void>((callback) => addon.closeStore(native, callback));
});

function listen(host: string, port: number): { descriptor: number; port: number } {
  if (isLoopback(host)) return addon.listen(host === "localhost" ? LOOPBACK : host, port);
  // Every interface, since the name that others use for this host may resolve to an address that is not its own.
  try {
    return addon.listen("::", port);
  } catch {
    // The host may have no IPv6. If the cause is another, this throws it again.
    return addon.listen("0.0.0.0", port);
  }
}

/** A job on one host has its store on loopback alone, whichever of the host's names a script gives. */
function addressFor(host: string, port: number): string {
  const store = agentStoreIn(process.env);
  return port === store?.port && isLoopback(store.address) ? store.address : host;
}

async function open(
  host: string,
  port: number,
  timeoutMs: number,
  descriptor: number | null,
  users: number,
): Promise<OpenStore> {
  const { localAddress, remoteAddress } = await waitForServer(host, port, timeoutMs).catch(
    (error: unknown) => {
      if (descriptor !== null) closeSync(descriptor);
      throw error;
    },
  );
  makeRoomForObject();
  const native = await inBackground<NativeStore>((callback) =>
    addon.openTcpStore(remoteAddress, port, timeoutMs, descriptor, users, callback),
  );
  const store = { native, localAddress };
  if (descriptor !== null) servers.register(store, native);
  return store;
}

/** A rank that is reused must give up the port, and the keys. A server that never opened has neither. */
function closeAfterRun(connection: WeakRef<Connection>): void {
  usesRunState("new TCPStore()", () =>
    connection
      .deref()
      ?.request<void>(addon.closeStore)
      .catch(() => {}),
  );
}

/**
 * A store that one process serves and the others connect to. It has no authentication. On a job's MASTER_PORT the
 * launcher is the server already, so there every process only connects.
 *
 * @param host The server's address. The server listens on loopback if this is loopback, and otherwise on every
 *   interface.
 * @param port The server's port. With 0 the server takes a free one, which `.port` gives.
 * @param options Whether this process is the server, and how long to wait.
 *
 * @example
 * const rank = Number(process.argv[2]);
 * const store = new TCPStore("127.0.0.1", 29500, { isMaster: rank === 0 });
 * await initProcessGroup({ store, rank, worldSize: 2 });
 */
export class TCPStore extends Store {
  readonly host: string;
  readonly port: number;

  constructor(host: string, port: number, options?: TCPStoreOptions);
  constructor(
    host: string,
    port: number,
    worldSize: number | null,
    isMaster?: boolean,
    options?: StoreOptions,
  );
  constructor(
    host: string,
    port: number,
    third: TCPStoreOptions | number | null = {},
    fourth?: boolean,
    fifth?: StoreOptions,
  ) {
    const options =
      typeof third === "object" && third ? third : { worldSize: third, isMaster: fourth, ...fifth };
    const {
      isMaster = false,
      worldSize,
      timeoutMs = defaultStoreTimeoutMs,
    } = readOptions("TCPStore", options, {
      isMaster: checkBoolean,
      worldSize: orNull(integerFrom(1, 2 ** 31 - 1)),
      ...TIMEOUT_CHECKS,
    });
    const users = worldSize ?? 1;
    checkType("host", host, "string");
    checkInteger("port", port, isMaster ? 0 : 1, 65_535);

    const bareHost = host.replace(/^\[(.*)\]$/, "$1");
    const server = isMaster && !launcherServes(port) ? listen(bareHost, port) : undefined;
    port = server?.port ?? port;
    const address = addressFor(bareHost, port);
    const connection = new Connection(open(address, port, timeoutMs, server?.descriptor ?? null, users));
    super({ connection, prefix: "", timeoutMs, isServer: server !== undefined });
    this.host = bareHost;
    this.port = port;
    if (server) closeAfterRun(new WeakRef(connection));
  }
}
