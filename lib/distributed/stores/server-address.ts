import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import { LOOPBACK } from "../../support/system/addresses.js";
import { poll, timeoutError } from "../waiting.js";

export interface SocketAddresses {
  localAddress: string;
  remoteAddress: string;
}

/** IPv4 where there is a choice, as Gloo's ranks must all use one family and Python's take that one. */
async function addressOf(host: string): Promise<string> {
  if (host === "localhost") return LOOPBACK;
  const addresses = await lookup(host, { all: true });
  return (addresses.find(({ family }) => family === 4) ?? addresses[0]!).address;
}

async function probe(host: string, port: number, signal: AbortSignal): Promise<SocketAddresses | undefined> {
  const remoteAddress = await addressOf(host);
  const socket = connect({ host: remoteAddress, port });
  try {
    await once(socket, "connect", { signal });
    // With no server yet, the kernel can pick the server's own port for us and connect us to ourselves.
    if (socket.localPort === port && socket.localAddress === remoteAddress) return undefined;
    return { localAddress: socket.localAddress!, remoteAddress };
  } finally {
    socket.destroy();
  }
}

/**
 * Waits until the server accepts connections, and says by which addresses. c10d would retry too, but only once a
 * second, and would not tell us which of our interfaces reaches the other ranks.
 */
export async function waitForServer(
  host: string,
  port: number,
  timeoutMs: number,
  checkPresent?: () => void,
): Promise<SocketAddresses> {
  const signal = AbortSignal.timeout(timeoutMs);
  let lastError: unknown;
  const addresses = await poll(timeoutMs, () =>
    probe(host, port, signal).catch((error: unknown) => {
      if (!signal.aborted) lastError = error;
      checkPresent?.();
    }),
  );
  if (addresses) return addresses;
  const why = lastError instanceof Error ? `: ${lastError.message}` : "";
  throw timeoutError(
    timeoutMs,
    `the store at ${host}:${port}, which rank 0 or its launcher serves${why}`,
    lastError,
  );
}

/** For a host whose own name resolves to loopback, which no other host can reach. */
export function outwardAddress(): string | undefined {
  return Object.values(networkInterfaces())
    .flat()
    .find((entry) => entry?.family === "IPv4" && !entry.internal)?.address;
}
