import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { LOOPBACK } from "../../support/system/addresses.js";

export interface PortReservation {
  port: number;
  release(): void;
}

/**
 * Holds a port for a server that is yet to start; 0 picks a free one. An `outward` port is served on every interface, so it must be
 * free on each: a neighbour such as a Spark worker may listen on just one.
 *
 * Finding a free port and letting it go is a race with every other job on the host. So we connect to ourselves and
 * keep the connection, but not the listener. The kernel then gives the port to nobody who asks for a free one,
 * yet a server that names it can bind it, with SO_REUSEADDR.
 */
export async function reservePort(wanted: number, outward = false): Promise<PortReservation> {
  const server = createServer();
  try {
    await once(server.listen(wanted, outward ? undefined : LOOPBACK), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new Error(
      `Port ${wanted} cannot be used for the job's store (${code}). Choose another master port.`,
    );
  }
  const { port } = server.address() as AddressInfo;
  const client = connect(port, LOOPBACK);
  const [[accepted]] = await Promise.all([once(server, "connection"), once(client, "connect")]);
  server.close();
  const ends = [client, accepted as Socket].map((end) => end.on("error", () => {}));
  return { port, release: () => ends.forEach((end) => end.destroy()) };
}
