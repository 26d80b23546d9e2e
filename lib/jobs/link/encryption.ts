/**
 * TLS with a key that both sides derive from the token. Each side thereby proves that it has the token, which
 * itself never travels, and nobody needs a certificate.
 */
import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import {
  type CommonConnectionOptions,
  connect,
  createServer,
  type SecureContextOptions,
  type TLSSocket,
} from "node:tls";

const TLS_1_3_CIPHER = "TLS_AES_128_GCM_SHA256";
const TLS_1_2_CIPHER = "ECDHE-PSK-CHACHA20-POLY1305";
/** Names the format of the frames. TLS turns away a peer that names another. */
const PROTOCOL = "torch-distributor/2";

/** Two Nodes agree on TLS 1.3. Electron's BoringSSL takes a shared key only in TLS 1.2. */
function settings(): CommonConnectionOptions & SecureContextOptions {
  const common = { minVersion: "TLSv1.2" as const, ALPNProtocols: [PROTOCOL] };
  if (process.versions.electron) return { ...common, maxVersion: "TLSv1.2", ciphers: TLS_1_2_CIPHER };
  return { ...common, ciphers: `${TLS_1_3_CIPHER}:${TLS_1_2_CIPHER}` };
}

/** The peer answered, and turned us away. Trying again would not help. */
export class Refusal extends Error {}

export const createToken = (): string => randomBytes(32).toString("base64url");

const keyOf = (token: string) => createHmac("sha256", token).update("torch-distributor link").digest();

export async function encryptAsClient(
  stream: Duplex,
  token: string,
  signal: AbortSignal,
): Promise<TLSSocket> {
  const socket = connect({
    ...settings(),
    socket: stream,
    pskCallback: () => ({ psk: keyOf(token), identity: "token" }),
    // A server that lacks the key could still offer a certificate. With no authority trusted, none will do.
    ca: [],
    rejectUnauthorized: true,
    checkServerIdentity: () => undefined,
  }).on("error", () => {});
  await once(socket, "secureConnect", { signal }).catch((error: NodeJS.ErrnoException) => {
    if (error.code?.endsWith("ALERT_NO_APPLICATION_PROTOCOL"))
      throw new Refusal("it has another version of torch-distributor. Install the same version on both");
    if (!/^ERR_SSL_.*ALERT_(ILLEGAL_PARAMETER|DECRYPT_ERROR|BAD_RECORD_MAC)$/.test(error.code ?? ""))
      throw error;
    throw new Refusal("it did not accept the token");
  });
  if (socket.getPeerX509Certificate()) throw new Refusal("it did not prove that it has the token");
  return socket;
}

export async function encryptAsServer(
  stream: Duplex,
  token: string,
  signal: AbortSignal,
): Promise<TLSSocket> {
  const server = createServer({ ...settings(), pskCallback: () => keyOf(token) });
  server.on("tlsClientError", (error) => server.emit("error", error)).on("error", () => {});
  server.emit("connection", stream);
  const [socket] = (await once(server, "secureConnection", { signal })) as [TLSSocket];
  return socket.on("error", () => {});
}
