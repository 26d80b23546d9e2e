import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../../support/system/abort.js";
import { Connection } from "./connection.js";
import { Refusal } from "./encryption.js";
import { encodeFrame } from "./frames.js";
import { Link, type LinkOptions } from "./link.js";

const RETRY_MS = 250;
/** After this many ECONNREFUSED in a row, the peer's machine is up and its process is gone. */
const MAX_REFUSED_CONNECTIONS = 12;

export interface DialOptions extends LinkOptions {
  /** Makes a new stream to the peer: a socket, a tunnel, a child's pipes. It should give up when `signal` aborts. */
  connect(signal: AbortSignal): Duplex | Promise<Duplex>;
  /** Ends the wait for the first connection. */
  signal?: AbortSignal;
}

async function connect(options: DialOptions, id: string, resumes: boolean, signal: AbortSignal) {
  const connection = new Connection(await options.connect(signal));
  using _ = onAbort(signal, () => connection.close(signal.reason as Error));
  try {
    signal.throwIfAborted();
    await connection.start("client", options.token);
    connection.send(encodeFrame({ type: "hello", id, resumes }));
    const { header } = await connection.receive();
    if (header.type === "accepted") return connection;
    throw new Refusal(header.type === "refused" ? header.reason : "something else answered");
  } catch (error) {
    connection.close();
    throw error;
  }
}

async function stayConnected(
  link: Link,
  first: Connection,
  redial: (signal: AbortSignal) => Promise<Connection>,
) {
  const over = new AbortController();
  void link.session.closed.then(() => over.abort());
  await link.session.use(first);
  for (let refusals = 0; !link.session.isClosed;) {
    try {
      await link.session.use(await redial(over.signal));
      refusals = 0;
    } catch (error) {
      refusals = (error as NodeJS.ErrnoException).code === "ECONNREFUSED" ? refusals + 1 : 0;
      if (error instanceof Refusal) link.abandon(error);
      else if (refusals >= MAX_REFUSED_CONNECTIONS) link.abandon(new Error("it no longer listens"));
      else await sleep(RETRY_MS, undefined, { signal: over.signal }).catch(() => {});
    }
  }
}

/**
 * Links up with a `LinkAcceptor`. The first connection is tried once, and its failure is thrown: a `Refusal` for a
 * wrong token. After that, a connection that drops is made again until `peerTimeoutMs` has passed.
 */
export async function dialLink(options: DialOptions): Promise<Link> {
  const id = randomUUID();
  const first = await connect(options, id, false, options.signal ?? new AbortController().signal);
  const link = new Link("client", options);
  void stayConnected(link, first, (signal) => connect(options, id, true, signal));
  return link;
}
