import { once } from "node:events";
import { isIP, type Socket } from "node:net";
import { connect } from "node:tls";
import { isLoopback, joinAddress, SERVER_PORT, splitAddress } from "../../../support/system/addresses.js";
import { readCredential, readToken } from "../../hosts/credentials.js";
import { dialLink, type Link, Refusal } from "../../link/index.js";
import { CONNECT_TIMEOUT_MS, connectTo } from "../../hosts/socket.js";
import type { ServerAccess } from "./options.js";

export function locate(address: string): { host: string; port: number; name: string } {
  const { host, port = SERVER_PORT } = splitAddress(address)!;
  return { host, port, name: joinAddress(host, port) };
}

function readAuthority(ca: string | Uint8Array): string {
  const isPath = typeof ca === "string" && !ca.includes("-----BEGIN");
  const pem = isPath ? readCredential("ca file", ca) : Buffer.from(ca).toString().trim();
  if (pem.includes("CERTIFICATE-----")) return pem;
  throw new Error(`${isPath ? ca : "ca"} holds no certificate in PEM.`);
}

/** The link inside proves the token. This layer proves the server's name, before anything of the token is used. */
async function secure(socket: Socket, host: string, ca: string | undefined, signal: AbortSignal) {
  const servername = isIP(host) ? undefined : host;
  const secured = connect({ socket, host, servername, ca, rejectUnauthorized: true }).on("error", () => {});
  secured.setTimeout(CONNECT_TIMEOUT_MS, () => secured.destroy(new Error("no answer")));
  await once(secured, "secureConnect", { signal }).catch((error: unknown) => {
    secured.destroy();
    throw error;
  });
  return secured.setTimeout(0);
}

function adviceFor(error: NodeJS.ErrnoException, usesTls: boolean): string {
  const code = error.code ?? "";
  if (error instanceof Refusal)
    return error.message.includes("token") ? "Give it the token in its --token-file." : "";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "Use a name or address that its certificate has.";
  if (/CERT|SIGNATURE/.test(code) || (!usesTls && code.endsWith("ALERT_PROTOCOL_VERSION")))
    return "Give a valid certificate of it, or of its authority, as ca.";
  if (usesTls && code.startsWith("ERR_SSL_")) return "Check that it was started with --tls-cert.";
  return "Check that torch-distributor serve runs there, with this --host and --port.";
}

/** TLS is left out only on loopback, and only if no `ca` is given. */
export async function dialServer(access: ServerAccess, signal: AbortSignal): Promise<Link> {
  const { host, port, name } = locate(access.address);
  const token = access.token?.trim() ?? readToken(access.tokenFile!);
  const ca = access.ca === undefined ? undefined : readAuthority(access.ca);
  const usesTls = ca !== undefined || !isLoopback(host);
  async function open(giveUp: AbortSignal): Promise<Socket> {
    const socket = await connectTo(host, port, giveUp);
    return usesTls ? secure(socket, host, ca, giveUp) : socket;
  }
  try {
    return await dialLink({ token, signal, peerTimeoutMs: access.serverTimeoutMs, connect: open });
  } catch (error) {
    signal.throwIfAborted();
    const cause = error as NodeJS.ErrnoException & { reason?: string };
    const reason = (cause.reason ?? cause.message).trim() || cause.code;
    throw new Error(`Cannot connect to the server ${name}: ${reason}. ${adviceFor(cause, usesTls)}`.trim(), {
      cause,
    });
  }
}
