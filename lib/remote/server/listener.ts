import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { isLoopback, joinAddress } from "../../support/system/addresses.js";
import { CONNECT_TIMEOUT_MS } from "../../jobs/hosts/socket.js";

export interface ListenerOptions {
  host: string;
  /** 0 takes a free one. */
  port: number;
  /** In PEM. */
  tls?: { cert: string; key: string };
}

type OnClient = (socket: Socket, speaksGrpc: boolean) => void;

export interface Listener {
  address: string;
  /** Drops the connections that are left. */
  close(): void;
}

/**
 * One port serves two protocols. A gRPC client opens with HTTP/2's "PRI * HTTP/2.0", and a link with a TLS handshake
 * of its own, whose first byte is no letter.
 */
function sortByFirstByte(socket: Socket, onClient: OnClient): void {
  const giveUp = () => socket.destroy();
  socket.on("error", () => {}).setTimeout(CONNECT_TIMEOUT_MS, giveUp);
  socket.once("readable", () => {
    socket.setTimeout(0, giveUp);
    const first = socket.read() as Buffer | null;
    if (!first) return giveUp();
    socket.unshift(first);
    onClient(socket, first.toString("latin1", 0, 1) === "P");
  });
}

function serverFor({ host, tls }: ListenerOptions, onSocket: (socket: Socket) => void): Server {
  if (!tls && isLoopback(host)) return createServer({ noDelay: true }, onSocket);
  if (!tls) throw new Error(`Listening on ${host} needs TLS. Give --tls-cert and --tls-key.`);
  try {
    const settings = { minVersion: "TLSv1.3", handshakeTimeout: CONNECT_TIMEOUT_MS, noDelay: true } as const;
    return createTlsServer({ ...tls, ...settings, ALPNProtocols: ["h2"] }, onSocket).on(
      "tlsClientError",
      (_, socket) => socket.destroy(),
    );
  } catch (error) {
    throw new Error(
      `--tls-cert and --tls-key must be a certificate and its key, in PEM and with no passphrase (${(error as Error).message}).`,
    );
  }
}

/** Listens with TLS, or without it on loopback alone. */
export async function listen(options: ListenerOptions, onClient: OnClient): Promise<Listener> {
  const { host, port } = options;
  const sockets = new Set<Socket>();
  const server = serverFor(options, (socket) => sortByFirstByte(socket, onClient));
  server.on("connection", (socket: Socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
  });
  await once(server.listen(port, host), "listening").catch(({ code }: NodeJS.ErrnoException) => {
    throw new Error(
      `Cannot listen on ${joinAddress(host, port)} (${code}). Choose another --host or --port.`,
    );
  });
  // A connection that cannot be accepted, for want of descriptors, is no reason to end the jobs that run.
  server.on("error", () => {});
  return {
    address: joinAddress(host, (server.address() as AddressInfo).port),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
