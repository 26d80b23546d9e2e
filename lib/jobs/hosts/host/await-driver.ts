import { once } from "node:events";
import { createServer } from "node:net";
import { LOOPBACK } from "../../../support/system/addresses.js";
import { type Link, LinkAcceptor } from "../../link/index.js";
import { DRIVER_TIMEOUT_MS } from "./join.js";
import { serveJob } from "./serve.js";

/** For a host that cannot reach its driver: listens on loopback for a tunnel from it, and serves that one job. */
export async function awaitDriver(port: number, token: string, signal: AbortSignal): Promise<void> {
  const server = createServer({ noDelay: true }, (socket) => acceptor.take(socket));
  const acceptor = new LinkAcceptor({ token, peerTimeoutMs: DRIVER_TIMEOUT_MS }, (link) =>
    server.emit("link", link),
  );
  const late = new Error(`No driver came within ${DRIVER_TIMEOUT_MS / 1000} s.`);
  const timer = setTimeout(() => server.emit("error", late), DRIVER_TIMEOUT_MS);
  try {
    const [link] = (await once(server.listen(port, LOOPBACK), "link", { signal })) as [Link];
    clearTimeout(timer);
    await serveJob(link, { signal, waitsAsLongAsDriver: true });
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    server.close();
    await acceptor.close();
  }
}
