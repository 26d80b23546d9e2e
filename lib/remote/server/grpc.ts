/** Serves proto/torch_distributor.proto. It is loaded, and gRPC with it, when the first such client connects. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import { join } from "node:path";
import { Server, ServerCredentials, type ServerDuplexStream, status } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import type { LinkOptions } from "../../jobs/link/index.js";
import { onAnyAbort, unlessAborted } from "../../support/system/abort.js";
import { splitAddress } from "../../support/system/addresses.js";
import { packageRoot } from "../../support/system/package.js";
import { answerRun, type RunOptions } from "./commands.js";
import { type RunEvent, type RunRequest, Unavailable } from "./messages.js";

type RunCall = ServerDuplexStream<RunRequest, RunEvent>;

export interface GrpcOptions extends Required<LinkOptions> {
  job: RunOptions;
  /** Counts a job as running until the function that it returns is called, or throws why it cannot run. */
  admit(client: string): (outcome: string) => void;
}

const CLOSE_TIMEOUT_MS = 5000;
const TOKEN_ADVICE = 'Send the one in its --token-file, as the metadata "authorization: Bearer <token>".';

/** Of one length whatever the text, as `timingSafeEqual` demands. */
const digest = (text: string) => createHash("sha256").update(text).digest();

function hasToken({ metadata }: RunCall, token: string): boolean {
  const [, given = ""] = /^Bearer +(.*)/i.exec(String(metadata.get("authorization"))) ?? [];
  return timingSafeEqual(digest(given), digest(token));
}

/** This is how grpc-js ends a streaming call with a status. */
const fail = (call: RunCall, code: status, details: string) => void call.emit("error", { code, details });

async function run(call: RunCall, options: GrpcOptions): Promise<void> {
  if (!hasToken(call, options.token))
    return fail(call, status.UNAUTHENTICATED, `The server did not accept the token. ${TOKEN_ADVICE}`);
  const over = new AbortController();
  const { signal } = over;
  call.on("cancelled", () => over.abort(new Error("its client cancelled the call, or was lost")));
  using _ = onAnyAbort([options.job.signal], (reason) => over.abort(reason));
  let end: ((outcome: string) => void) | undefined;
  try {
    end = options.admit(splitAddress(call.getPeer())?.host ?? call.getPeer());
    const requests = call.iterator({ destroyOnReturn: false });
    for await (const event of answerRun(requests, { ...options.job, signal })) {
      // A write waits for the client to read, and never finishes if the client is gone.
      await unlessAborted(new Promise((written) => call.write(event, written)), signal);
    }
    end("its output was sent");
    call.end();
  } catch (caught) {
    const error = (signal.aborted ? signal.reason : caught) as Error;
    end?.(error.message);
    fail(call, error instanceof Unavailable ? status.UNAVAILABLE : status.FAILED_PRECONDITION, error.message);
  }
}

export class GrpcServer {
  readonly #server: Server;
  readonly #injector: ReturnType<Server["createConnectionInjector"]>;

  constructor(options: GrpcOptions) {
    this.#server = new Server({
      "grpc.enable_channelz": 0,
      "grpc.keepalive_time_ms": options.peerTimeoutMs / 2,
      "grpc.keepalive_timeout_ms": options.peerTimeoutMs / 2,
      "grpc.max_connection_idle_ms": 60_000,
      "grpc.max_receive_message_length": 64 * 2 ** 20,
      "grpc-node.flow_control_window": 4 * 2 ** 20,
    });
    const proto = join(packageRoot, "proto/torch_distributor.proto");
    const definitions = loadSync(proto, { longs: Number, defaults: true, oneofs: true });
    this.#server.addService(definitions["torch_distributor.v1.Commands"] as ServiceDefinition, {
      Run: (call: RunCall) => void run(call, options),
    });
    // TLS is the listener's job, as links share its port.
    this.#injector = this.#server.createConnectionInjector(ServerCredentials.createInsecure());
  }

  take(socket: Socket): void {
    if (!socket.destroyed) this.#injector.injectConnection(socket);
  }

  /** Gives the clients a few seconds to read what they have been sent. */
  async close(): Promise<void> {
    await new Promise((closed) => {
      setTimeout(closed, CLOSE_TIMEOUT_MS).unref();
      this.#server.tryShutdown(closed);
    });
    this.#server.forceShutdown();
  }
}
