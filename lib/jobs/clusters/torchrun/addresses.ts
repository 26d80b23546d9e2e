import { lookup } from "node:dns/promises";
import type { Socket } from "node:net";
import { hostname } from "node:os";
import { interfaceWith, isLoopback } from "../../../support/system/addresses.js";
import { warn } from "../../../support/validation/warnings.js";

/** The addresses that a name has here; none if it does not resolve. */
export async function resolveHost(host: string): Promise<string[]> {
  const found = await lookup(host, { all: true }).catch(() => []);
  return found.map(({ address }) => address);
}

export async function isThisHost(host: string): Promise<boolean> {
  // A new pod's name may not resolve yet.
  if (`${host}.`.startsWith(`${hostname()}.`)) return true;
  return (await resolveHost(host)).some((address) => isLoopback(address) || interfaceWith(address));
}

export function addressesOf(socket: Socket): { local: string; remote: string } {
  const plain = (address = "") => address.replace(/^::ffff:/, "");
  return { local: plain(socket.localAddress), remote: plain(socket.remoteAddress) };
}

/** The addresses of --local-addr. */
export async function chosenAddresses(localAddress: string | undefined): Promise<string[]> {
  const chosen = localAddress ? await resolveHost(localAddress) : [];
  if (localAddress && chosen.length === 0)
    warn(
      `--local-addr ${localAddress} does not resolve here, so Gloo uses the interface that reached the other nodes.`,
    );
  return chosen;
}

/** The first of this node's addresses that other hosts can reach. There is none if all nodes are on one host. */
export const outwardOf = (addresses: string[]): string | undefined =>
  addresses.find((address) => !isLoopback(address));
