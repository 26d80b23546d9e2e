import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { isLoopback } from "../../../support/system/addresses.js";
import { isThisHost } from "./addresses.js";
import { acceptNodes } from "./accept.js";
import { join } from "./join.js";
import type { NodeDescription } from "./connection.js";
import type { Membership, Rendezvous, RendezvousOptions } from "./types.js";

async function listenIfNodeZero({
  host,
  port,
  nodeRank,
  isHost,
}: RendezvousOptions): Promise<Server | undefined> {
  if (!(nodeRank === undefined ? (isHost ?? (await isThisHost(host))) : nodeRank === 0)) return undefined;
  const server = createServer();
  try {
    // A host's own name often resolves to loopback, so we bind to loopback only if `host` is literally that.
    await once(server.listen(port, isLoopback(host) ? host : undefined), "listening");
    return server;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EADDRINUSE" && nodeRank === undefined && !isHost) return undefined;
    throw new Error(`Node 0 cannot listen on port ${port} (${code}). Choose another port for this job.`);
  }
}

/** Finds the other nodes. Node 0 listens until all have joined, and then sends each the list of nodes. */
export async function runRendezvous(
  options: RendezvousOptions,
  self: NodeDescription,
  signal: AbortSignal,
): Promise<Membership> {
  const { host, port, timeoutMs } = options;
  const wait = new AbortController();
  const rendezvous: Rendezvous = { ...options, self, signal: wait.signal, obstacle: "node 0 is absent" };
  const interrupt = () => wait.abort(signal.reason);
  const timer = setTimeout(() => {
    const step = `The rendezvous at ${host}:${port} timed out after ${timeoutMs / 1000} s`;
    wait.abort(new Error(`${step}: ${rendezvous.obstacle}.`));
  }, timeoutMs);
  signal.addEventListener("abort", interrupt);
  try {
    const server = await listenIfNodeZero(options);
    return await (server ? acceptNodes(server, rendezvous) : join(rendezvous));
  } catch (error) {
    wait.abort(error);
    throw wait.signal.reason;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", interrupt);
  }
}
