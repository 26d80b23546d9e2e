import { networkInterfaces } from "node:os";
import { invalidArgument } from "../validation/arguments.js";

export const LOOPBACK = "127.0.0.1";
/** Where `serve` listens unless it is told otherwise. */
export const SERVER_PORT = 50052;

/** Where other hosts might reach this one. A host's name is no guide, for it often resolves to loopback. */
export function outwardAddresses(): string[] {
  const entries = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  const usable = entries.filter(({ internal, scopeid }) => !internal && !scopeid);
  return usable.sort((a, b) => a.family.localeCompare(b.family)).map(({ address }) => address);
}

export function isLoopback(address: string): boolean {
  return address === "localhost" || address === "::1" || /^127(\.\d+){3}$/.test(address);
}

/** The network interface that has this address. */
export function interfaceWith(address: string): string | undefined {
  const interfaces = Object.entries(networkInterfaces());
  return interfaces.find(([, entries]) => entries?.some((entry) => entry.address === address))?.[0];
}

export function splitAddress(text: string): { host: string; port?: number } | undefined {
  const [, bracketed, host = bracketed, port] =
    /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(text) ?? [];
  return host && !(Number(port) > 65535) ? { host, port: Number(port) || undefined } : undefined;
}

export const joinAddress = (host: string, port: number): string =>
  `${host.includes(":") ? `[${host}]` : host}:${port}`;

export function checkAddress(name: string, value: unknown): void {
  if (typeof value !== "string" || !splitAddress(value))
    throw invalidArgument(name, "a host or host:port, with an IPv6 address in brackets", value);
}
