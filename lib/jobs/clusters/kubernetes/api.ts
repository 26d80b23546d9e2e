import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { Refusal } from "../../link/index.js";
import { makeSocketFolder } from "./socket-folder.js";
import { Submission } from "../submitted/submission.js";
import type { Kubectl } from "./kubectl.js";

const TIMEOUT_MS = 10_000;
const FORBIDDEN = 403;

/** A script that runs its arguments and then removes the folder `$0`, even if the driver has been killed. */
const RUN_THEN_REMOVE_FOLDER = `trap 'rm -rf "$0"' EXIT; trap exit TERM PIPE; "$@"`;

/**
 * In Kubernetes' port forwarding, the first byte of a WebSocket message names a channel: 0 for data, 1 for errors.
 * The first message on each channel holds only the port's number.
 */
const DATA_CHANNEL = 0;

/** An error with the API server's message. A 403 is a `Refusal`, so that callers do not retry it. */
async function responseError(response: IncomingMessage): Promise<Error> {
  const body = await text(response).catch(() => "");
  const quoted = /"message": ?("(?:[^"\\]|\\.)*")/.exec(body)?.[1];
  const message = quoted ? (JSON.parse(quoted) as string) : `${response.statusCode} ${body.trim()}`;
  return new (response.statusCode === FORBIDDEN ? Refusal : Error)(message);
}

function portStream(socket: WebSocket): Duplex {
  const stream = new Duplex({
    read: () => socket.resume(),
    write: (chunk: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  const openChannels = new Set<number>();
  socket.on("message", (message: Buffer) => {
    const [channel, content] = [message[0]!, message.subarray(1)];
    if (!openChannels.has(channel)) openChannels.add(channel);
    else if (channel !== DATA_CHANNEL) stream.destroy(new Error(content.toString()));
    else if (!stream.push(content)) socket.pause();
  });
  socket.on("error", (error) => stream.destroy(error)).on("close", () => stream.push(null));
  return stream.on("end", () => stream.destroy()).on("error", () => {});
}

/** One namespace of the API server, through one `kubectl proxy` on a private socket, however many pods there are. */
export class Api {
  readonly #socketPath: string;
  readonly #prefix: string;
  readonly #proxy: Submission;
  readonly #serving: Promise<void>;

  constructor(kubectl: Kubectl, namespace: string) {
    const folder = makeSocketFolder();
    this.#socketPath = join(folder, "api");
    this.#prefix = `/api/v1/namespaces/${namespace}`;
    const proxy = [...kubectl.command, "proxy", `--unix-socket=${this.#socketPath}`, "--append-server-path"];
    let onLine: (line: string) => void;
    this.#proxy = new Submission(
      ["/bin/sh", "-c", RUN_THEN_REMOVE_FOLDER, folder, ...proxy],
      process.env,
      (line) => onLine(line),
    );
    this.#serving = new Promise((resolve, reject) => {
      onLine = (line) => line.startsWith("Starting to serve") && resolve();
      void this.#proxy.ended.then((how) =>
        reject(new Refusal([`kubectl proxy ended ${how}.`, ...this.#proxy.lastLines].join("\n  "))),
      );
    });
    this.#serving.catch(() => {});
  }

  /** Gets a path that is relative to the namespace, such as `/pods`. */
  async read(path: string, signal: AbortSignal): Promise<string> {
    await this.#serving;
    const request = get({ socketPath: this.#socketPath, path: this.#prefix + path, agent: false, signal });
    request.on("error", () => {}).setTimeout(TIMEOUT_MS, () => request.destroy(new Error("no answer")));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw await responseError(response);
    return text(response);
  }

  async list<Item>(path: string, signal: AbortSignal): Promise<Item[]> {
    return (JSON.parse(await this.read(path, signal)) as { items: Item[] }).items;
  }

  /** A connection to a port on a pod's loopback. */
  async forward(pod: string, port: number, signal: AbortSignal): Promise<Duplex> {
    const url = `ws://localhost${this.#prefix}/pods/${pod}/portforward?ports=${port}`;
    const connection = connect(this.#socketPath);
    const socket = new WebSocket(url, "v4.channel.k8s.io", {
      createConnection: () => connection,
      handshakeTimeout: TIMEOUT_MS,
      perMessageDeflate: false,
    });
    const stream = portStream(socket);
    socket.on("unexpected-response", (_, response) => {
      void responseError(response).then((error) => socket.emit("error", error));
    });
    await once(socket, "open", { signal }).catch((error: unknown) => {
      stream.destroy();
      throw error;
    });
    return Object.assign(stream, { unref: () => connection.unref() });
  }

  unref(): void {
    this.#proxy.unref();
  }

  close(): Promise<void> {
    return this.#proxy.cancel(TIMEOUT_MS);
  }
}
