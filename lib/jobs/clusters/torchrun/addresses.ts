import { lookup } from "node:dns/promises";
import { hostname } from "node:os";
import { interfaceWith, isLoopback } from "../../../support/system/addresses.js";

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
