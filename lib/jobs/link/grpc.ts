/** One two-way gRPC call of raw messages, over a stream that is already connected and encrypted. */
import { type EventEmitter, once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { Client, credentials, Server, ServerCredentials } from "@grpc/grpc-js";
import { MAX_FRAME_BYTES } from "./frames.js";
import { makeSocketFolder } from "./socket-folder.js";

const METHOD = "/torch_distributor.v1.Link/Connect";
const OPTIONS = {
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.max_receive_message_length": MAX_FRAME_BYTES,
  "grpc-node.flow_control_window": 8 * 2 ** 20,
};

export type Call = EventEmitter & { write(message: Buffer): boolean };

const asIs = (bytes: Buffer) => bytes;

/** grpc-js dials only addresses, so it gets one: a socket in a private folder, which is gone once it has connected. */
export async function openCall(stream: Duplex, signal: AbortSignal): Promise<Call> {
  const folder = makeSocketFolder();
  const path = join(folder, "grpc");
  const bridge = createServer().listen(path);
  const client = new Client(`unix:${path}`, credentials.createInsecure(), OPTIONS);
  const call = client.makeBidiStreamRequest(METHOD, asIs, asIs).on("error", () => {});
  const hangUp = () => {
    call.cancel();
    client.close();
  };
  stream.on("close", hangUp);
  try {
    const [socket] = (await once(bridge, "connection", { signal })) as [Socket];
    stream.on("close", () => socket.destroy());
    socket.on("error", () => {}).on("close", () => stream.destroy());
    socket.pipe(stream).pipe(socket);
    return call;
  } catch (error) {
    hangUp();
    throw error;
  } finally {
    bridge.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

export async function answerCall(stream: Duplex, signal: AbortSignal): Promise<Call> {
  const server = new Server(OPTIONS);
  server.register(
    METHOD,
    (call: Call) =>
      stream.emit(
        "call",
        call.on("error", () => {}),
      ),
    asIs,
    asIs,
    "bidi",
  );
  server.createConnectionInjector(ServerCredentials.createInsecure()).injectConnection(stream);
  const [call] = (await once(stream, "call", { signal })) as [Call];
  return call;
}
