import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { isLoopback, LOOPBACK, outwardAddresses, splitAddress } from "../../../support/system/addresses.js";
import type { Invitation } from "../../hosts/invitation.js";
import { createToken, type Link, LinkAcceptor } from "../../link/index.js";
import type { EngineOptions } from "./options.js";

/** Long enough for a tunnel between the hosts and the driver to be started again. */
const REDIAL_TIMEOUT_MS = 20_000;

export interface AgentListener {
  invitation: Invitation;
  unref(): void;
  close(): Promise<void>;
}

/** Listens for one job's agents, under a token of its own. `onLink` also gets the address that each came from. */
export async function listenForAgents(
  { driverAddress, driverPort }: EngineOptions,
  peerTimeoutMs: number,
  onLink: (link: Link, address?: string) => void,
): Promise<AgentListener> {
  const token = createToken();
  const given = driverAddress === undefined ? undefined : splitAddress(driverAddress);
  const acceptor = new LinkAcceptor(
    { token, peerTimeoutMs, redialTimeoutMs: REDIAL_TIMEOUT_MS },
    (link, socket) => onLink(link, (socket as Socket).remoteAddress?.replace(/^::ffff:/, "")),
  );
  const server = createServer({ noDelay: true }, (socket) => acceptor.take(socket));
  const wanted = driverPort ?? given?.port ?? 0;
  server.listen(wanted, given && isLoopback(given.host) ? given.host : undefined);
  await once(server, "listening").catch(({ code }: NodeJS.ErrnoException) => {
    throw new Error(`The driver cannot listen on port ${wanted} (${code}). Choose another driverPort.`);
  });

  const addresses = given ? [given.host] : [...outwardAddresses(), LOOPBACK];
  return {
    invitation: { addresses, port: given?.port ?? (server.address() as AddressInfo).port, token },
    unref: () => server.unref(),
    async close() {
      server.close();
      await acceptor.close();
    },
  };
}
