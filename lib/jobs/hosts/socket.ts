import { once } from "node:events";
import { connect, type Socket } from "node:net";

export const CONNECT_TIMEOUT_MS = 10_000;

export async function connectTo(address: string, port: number, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ host: address, port, noDelay: true }).on("error", () => {});
  socket.setTimeout(CONNECT_TIMEOUT_MS, () => socket.destroy(new Error("no answer")));
  await once(socket, "connect", { signal }).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket.setTimeout(0);
}
