import type { Duplex, Readable } from "node:stream";

/** An ordered, two-way flow of plain-data messages. The receiver sets the pace, so nothing piles up. */
export interface Channel<Outgoing, Incoming> {
  /** Resolves once the message is on its way. Never rejects: a broken channel shows in `receive`. */
  send(message: Outgoing): Promise<void>;
  /** The next message. Once there can be no more, rejects with the reason. */
  receive(): Promise<Incoming>;
  close(): void;
}

const MAX_MESSAGE_LENGTH = 64 * 2 ** 20;

async function* readLines(stream: Readable): AsyncGenerator<string, void> {
  let pending = "";
  for await (const chunk of stream.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = chunk.split("\n");
    lines[0] = pending + lines[0];
    pending = lines.pop()!;
    if (pending.length > MAX_MESSAGE_LENGTH) throw new Error("a message was longer than 64 MiB");
    yield* lines;
  }
}

/** A channel that carries each message as one line of JSON. */
export function streamChannel<Outgoing, Incoming>(stream: Duplex): Channel<Outgoing, Incoming> {
  const lines = readLines(stream);
  stream.on("error", () => {});
  return {
    send: (message) =>
      new Promise((resolve) => stream.write(`${JSON.stringify(message)}\n`, () => resolve())),
    async receive() {
      const line = await lines.next();
      if (line.done) throw new Error("the connection closed");
      return JSON.parse(line.value) as Incoming;
    },
    close: () => stream.destroy(),
  };
}
