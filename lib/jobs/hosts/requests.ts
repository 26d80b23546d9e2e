/** What a driver asks of a remote host. Each request has a channel of its own on their link. */
import { onAbort } from "../../support/system/abort.js";
import type { LinkChannel } from "../link/channel.js";
import type { Link } from "../link/link.js";
import type { FilePart } from "../link/transfer/index.js";

export interface Introduction {
  version: string;
  hostname: string;
  /** Those of the variables that were asked for that are set. */
  variables: Record<string, string>;
}

/** A port that answers each connection with `nonce`, and the addresses at which other hosts may find it. */
export interface ProbeListener {
  addresses: string[];
  port: number;
  nonce: string;
}

/** A host's own end of a connection to such a port. */
export interface Endpoint {
  address: string;
  networkInterface?: string;
}

export interface OutputsRequest {
  /** The driver's working directory, from which `outputs` start. */
  cwd: string;
  outputs: readonly string[];
  /** Folders on the host that ranks have reported, and whose files are therefore not lost. */
  checkpoints: readonly string[];
}

export interface OutputsSummary {
  /** The outputs that cannot be sent, each with the reason. */
  skipped: string[];
  /** The first few files that ranks wrote and that are no outputs. */
  others: string[];
  hasMore: boolean;
}

type Nothing = Record<string, never>;

/** For each topic, the request and the answer. */
interface Topics {
  /** Must never change: it is how two versions learn that they differ. */
  introduce: [{ variables: string[] }, Introduction];
  /** The port is open until the channel closes. */
  "listen-for-probes": [Nothing, ProbeListener];
  probe: [{ address: string; port: number; nonce: string }, Endpoint];
  /** Files follow, for the workspace or for a folder in it. A `checkpoint` is exempt from the upload limits. */
  put: [{ into?: string; checkpoint?: boolean }, Nothing];
  /**
   * Answered with a file, or a folder's contents, from the workspace. A `checkpoint` is a folder anywhere on the
   * host, by its whole path. Its links are followed, and it comes whole or fails.
   */
  get: [{ path: string; checkpoint?: boolean }, never];
  packages: [{ project: string }, Nothing];
  /** From now on, files that change in this folder of the workspace, the copy of the project, count as the ranks'. */
  watch: [{ folder: string }, Nothing];
  /** If there are `numFiles`, they follow the answer. */
  outputs: [OutputsRequest, OutputsSummary & { numFiles: number }];
}

type Topic = keyof Topics;

/** Either end of one request's channel. */
export class Exchange<Outgoing extends object, Incoming> {
  readonly #channel: LinkChannel;

  constructor(channel: LinkChannel) {
    this.#channel = channel;
  }

  send(message: Outgoing): Promise<void> {
    return this.#channel.send(message);
  }

  /** Rejects with the host's error if its handler threw. */
  async receive<Message = Incoming>(): Promise<Message> {
    const message = await this.#channel.receive();
    if ("failure" in message) throw new Error(message.failure as string);
    return message as Message;
  }

  /** Stops early if the other end closes the channel, as a host does after refusing the files. */
  async sendFiles(parts: AsyncIterable<FilePart>): Promise<void> {
    for await (const part of parts) {
      if (this.#channel.hasEnded) return;
      await this.#channel.send(part);
    }
    await this.#channel.send({ kind: "end" });
  }

  async *receiveFiles(): AsyncGenerator<FilePart> {
    for (;;) {
      const part = await this.receive<FilePart | { kind: "end" }>();
      if (part.kind === "end") return;
      yield part;
    }
  }
}

interface RequestOptions<Name extends Topic, Result> {
  /** Does the rest of the exchange. By default that is only to wait for the answer. */
  use?: (exchange: Exchange<Topics[Name][0], Topics[Name][1]>) => Promise<Result>;
  signal?: AbortSignal;
}

export async function request<Name extends Topic, Result = Topics[Name][1]>(
  link: Link,
  topic: Name,
  details: Topics[Name][0],
  { use = (exchange) => exchange.receive<Result>(), signal }: RequestOptions<Name, Result> = {},
): Promise<Result> {
  signal?.throwIfAborted();
  const channel = link.open(topic);
  using _ = onAbort(signal, () => channel.close());
  try {
    await channel.send(details);
    return await use(new Exchange(channel));
  } catch (error) {
    throw signal?.aborted ? signal.reason : error;
  } finally {
    channel.close();
  }
}

export type Handler<Name extends Topic> = (
  details: Topics[Name][0],
  exchange: Exchange<Topics[Name][1], never>,
) => Promise<unknown>;

/** Answers the driver's requests on a topic until the link ends. What a handler throws goes to the driver. */
export function answerRequests<Name extends Topic>(link: Link, topic: Name, handle: Handler<Name>): void {
  async function answerOne(channel: LinkChannel): Promise<void> {
    try {
      await handle((await channel.receive()) as Topics[Name][0], new Exchange(channel));
    } catch (error) {
      await channel.send({ failure: (error as Error).message });
    } finally {
      channel.close();
    }
  }
  async function answerAll(): Promise<never> {
    for (;;) void answerOne(await link.accept(topic));
  }
  answerAll().catch(() => {});
}
