import { createReadStream } from "node:fs";
import { onAbort } from "../../../support/system/abort.js";
import type { FileEntry } from "./list.js";
import { type OnProgress, passOn, type TransferChannel, type TransferMessage } from "./messages.js";

const CHUNK_BYTES = 2 ** 18;

export interface SendOptions {
  signal?: AbortSignal;
  onProgress?: OnProgress;
}

/** A file that grows meanwhile, as a log does, is sent as it was when it was listed. */
async function* contentOf({
  source,
  size,
}: Extract<FileEntry, { type: "file" }>): AsyncGenerator<Uint8Array> {
  if (size === 0) return;
  if (typeof source !== "string") {
    for (const chunk of source)
      for (let start = 0; start < chunk.length; start += CHUNK_BYTES)
        yield chunk.subarray(start, start + CHUNK_BYTES);
    return;
  }
  const stream = createReadStream(source, { end: size - 1, highWaterMark: CHUNK_BYTES });
  yield* stream;
  if (stream.bytesRead < size) throw new Error(`${source} changed while it was being sent`);
}

async function* messagesFor(
  entries: readonly FileEntry[],
  onProgress?: OnProgress,
): AsyncGenerator<TransferMessage> {
  const totalBytes = entries.reduce((sum, entry) => sum + (entry.type === "file" ? entry.size : 0), 0);
  let bytes = 0;
  yield { type: "begin", entries: entries.length, bytes: totalBytes };
  for (const entry of entries) {
    if (entry.type === "folder") {
      yield entry;
      continue;
    }
    yield { type: "file", path: entry.path, size: entry.size, executable: entry.executable };
    for await (const data of contentOf(entry)) {
      yield { type: "data", data };
      bytes += data.length;
      onProgress?.({ bytes, totalBytes });
    }
  }
  yield { type: "end" };
}

/**
 * Streams files to `receiveFiles`, and resolves once they are written there. A failure closes the channel. The entries
 * may still be being listed, so that the receiver also learns why that failed.
 */
export async function sendFiles(
  channel: TransferChannel,
  entries: readonly FileEntry[] | Promise<readonly FileEntry[]>,
  { signal, onProgress }: SendOptions = {},
): Promise<void> {
  let answered = false;
  const answer = channel.receive();
  void answer.catch(() => {}).then(() => (answered = true));
  using _ = onAbort(signal, () => channel.close());
  try {
    for await (const message of messagesFor(await entries, onProgress)) {
      signal?.throwIfAborted();
      if (answered) break;
      await channel.send(message);
    }
    const reply = await answer;
    if (reply.type === "failed") throw new Error(reply.message);
  } catch (error) {
    throw passOn(channel, signal?.aborted ? signal.reason : error);
  }
}
