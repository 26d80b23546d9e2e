import { LOOPBACK } from "../../../support/system/addresses.js";
import { type Endpoint, type ProbeListener, request } from "../requests.js";
import type { RemoteHost } from "./remote-host.js";

function probeFromAll(
  address: string,
  { port, nonce }: ProbeListener,
  hosts: RemoteHost[],
): Promise<Endpoint[]> {
  const probe = ({ link, introduction }: RemoteHost) =>
    request(link, "probe", { address, port, nonce }).catch(({ message }: Error) => {
      throw new Error(`${introduction.hostname} cannot reach ${address} (${message})`);
    });
  return Promise.all(hosts.map(probe));
}

/**
 * Each host's address and interface on a network that joins them all, found by having each connect to the first.
 * Hosts that are really one stay on loopback. `preferred` is an address of the first host that is tried early.
 */
export async function findNetwork(hosts: RemoteHost[], preferred?: string): Promise<Endpoint[]> {
  if (hosts.length === 1) return [{ address: LOOPBACK }];
  const { link, introduction } = hosts[0]!;
  async function tryAddresses(listener: ProbeListener): Promise<Endpoint[]> {
    const obstacles = [];
    const early = listener.addresses.filter((address) => address === preferred);
    for (const address of new Set([LOOPBACK, ...early, ...listener.addresses])) {
      try {
        return await probeFromAll(address, listener, hosts);
      } catch (error) {
        obstacles.push((error as Error).message);
      }
    }
    throw new Error(
      `No network joins the job's hosts to ${introduction.hostname}, as the ranks need: ${obstacles.join("; ")}.`,
    );
  }
  return request(
    link,
    "listen-for-probes",
    {},
    { use: async (exchange) => tryAddresses(await exchange.receive()) },
  );
}
