import { lookup } from "node:dns/promises";
import { hostname, networkInterfaces } from "node:os";

export function isLoopback(address: string): boolean {
  return address === "localhost" || address === "::1" || /^127(\.\d+){3}$/.test(address);
}

/** The addresses that a name has here; none if it does not resolve. */
export async function resolveHost(host: string): Promise<string[]> {
  const found = await lookup(host, { all: true }).catch(() => []);
  return found.map(({ address }) => address);
}

/** The network interface that has this address. */
export function interfaceWith(address: string): string | undefined {
  const interfaces = Object.entries(networkInterfaces());
  return interfaces.find(([, entries]) => entries?.some((entry) => entry.address === address))?.[0];
}

export async function isThisHost(host: string): Promise<boolean> {
  // A new pod's name may not resolve yet.
  if (`${host}.`.startsWith(`${hostname()}.`)) return true;
  return (await resolveHost(host)).some((address) => isLoopback(address) || interfaceWith(address));
}
