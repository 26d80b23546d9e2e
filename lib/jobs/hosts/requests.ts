/** What a driver asks of a remote host. Each request has a channel of its own on their link. */
import type { Channel } from "../../protocol/channel.js";
import type { Link } from "../link/link.js";
import type { TransferChannel } from "../link/transfer/index.js";

export interface Introduction {
  version: string;
  hostname: string;
  /** Those of the variables that were asked for that are set. */
  variables: Record<string, string>;
}

/** A listener that answers each connection with `sign`, and the addresses at which it may be found. */
export interface Beacon {
  addresses: string[];
  port: number;
  sign: string;
}

/** A host's own end of a connection to a beacon. */
export interface Route {
  address: string;
  networkInterface?: string;
}

type Nothing = Record<string, never>;

/** For each topic, the request and the answer. */
interface Topics {
  /** Must never change: it is how two versions learn that they differ. */
  introduce: [{ variables: string[] }, Introduction];
  /** The beacon is on until the channel closes. */
  beacon: [Nothing, Beacon];
  route: [{ address: string; port: number; sign: string }, Route];
  /** Files follow, for the workspace or for a folder in it. A `checkpoint` is exempt from the upload limits. */
  put: [{ into?: string; checkpoint?: boolean }, Nothing];
  /**
   * A file, or a folder's contents, from the workspace. The answer comes after, and says what was left out.
   * A `checkpoint` is a folder anywhere on the host, by its whole path. Its links are followed, and it comes whole or fails.
   */
  get: [{ path: string; checkpoint?: boolean }, { skipped: string[] }];
  packages: [{ project: string }, Nothing];
}

type Topic = keyof Topics;

/** The channel of a request, while it is being made or answered. */
export interface Exchange<Answer> {
  files: TransferChannel;
  answer(): Promise<Answer>;
}

/** Sends a request, and lets `converse` do the rest. By default that only waits for the answer. */
export async function request<Name extends Topic, Result = Topics[Name][1]>(
  link: Link,
  topic: Name,
  details: Topics[Name][0],
  converse: (exchange: Exchange<Topics[Name][1]>) => Promise<Result> = (exchange) =>
    exchange.answer() as Promise<Result>,
): Promise<Result> {
  const channel = link.open<object, { type?: string; message?: string }>(topic);
  async function answer(): Promise<Topics[Name][1]> {
    const reply = await channel.receive();
    if (reply.type === "failed") throw new Error(reply.message);
    return reply as Topics[Name][1];
  }
  try {
    await channel.send(details);
    return await converse({ files: channel as Channel<object, object> as TransferChannel, answer });
  } finally {
    channel.close();
  }
}

export type Handler<Name extends Topic> = (
  details: Topics[Name][0],
  exchange: { files: TransferChannel; answer(answer: Topics[Name][1]): Promise<void> },
) => Promise<unknown>;

/** Answers the peer's requests on a topic until the link ends. What a handler throws goes to the one who asked. */
export function answerRequests<Name extends Topic>(link: Link, topic: Name, handle: Handler<Name>): void {
  async function answerOne(channel: Channel<object, object>): Promise<void> {
    try {
      const details = (await channel.receive()) as Topics[Name][0];
      await handle(details, { files: channel as TransferChannel, answer: (answer) => channel.send(answer) });
    } catch (error) {
      await channel.send({ type: "failed", message: (error as Error).message });
    } finally {
      channel.close();
    }
  }
  async function answerAll(): Promise<never> {
    for (;;) void answerOne(await link.accept(topic));
  }
  answerAll().catch(() => {});
}
