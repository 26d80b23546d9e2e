import { LOOPBACK } from "../../../support/system/addresses.js";
import { type Beacon, request, type Route } from "../requests.js";
import type { RemoteHost } from "./remote-host.js";

async function routesTo(address: string, { port, sign }: Beacon, hosts: RemoteHost[]): Promise<Route[]> {
  const ask = ({ link, introduction }: RemoteHost) =>
    request(link, "route", { address, port, sign }).catch(({ message }: Error) => {
      throw new Error(`${introduction.hostname} cannot reach ${address} (${message})`);
    });
  return Promise.all(hosts.map(ask));
}

/**
 * Each host's address and interface on a network that joins them all, found by having each connect to the first.
 * Hosts that are really one stay on loopback. `preferred` is an address of the first host that is tried early.
 */
export async function findNetwork(hosts: RemoteHost[], preferred?: string): Promise<Route[]> {
  if (hosts.length === 1) return [{ address: LOOPBACK }];
  return request(hosts[0]!.link, "beacon", {}, async (exchange) => {
    const beacon = await exchange.answer();
    const obstacles = [];
    const early = beacon.addresses.filter((address) => address === preferred);
    for (const address of new Set([LOOPBACK, ...early, ...beacon.addresses])) {
      try {
        return await routesTo(address, beacon, hosts);
      } catch (error) {
        obstacles.push((error as Error).message);
      }
    }
    const first = hosts[0]!.introduction.hostname;
    throw new Error(
      `No network joins the job's hosts to ${first}, as the ranks need: ${obstacles.join("; ")}.`,
    );
  });
}
