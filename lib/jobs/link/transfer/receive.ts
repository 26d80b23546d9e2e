import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { onAbort } from "../../../support/system/abort.js";
import { Destination } from "./destination.js";
import { type OnProgress, passOn, type TransferChannel, type TransferMessage } from "./messages.js";

export interface ReceiveOptions {
  /** A folder inside the given one, which gets the files in its place. The sender may have chosen it. */
  into?: string;
  maxBytes?: number;
  /** Folders count too. */
  maxFiles?: number;
  /** Follows a refusal, and says how to raise that limit. */
  advice?: { maxBytes: string; maxFiles: string };
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

async function next<Type extends TransferMessage["type"]>(channel: TransferChannel, ...types: Type[]) {
  const message = await channel.receive();
  if (message.type === "failed") throw new Error(message.message);
  if (!types.includes(message.type as Type)) throw new Error(`a transfer expected ${types.join(" or ")}`);
  return message as Extract<TransferMessage, { type: Type }>;
}

function checkLimits(
  files: number,
  bytes: number,
  { maxFiles = Infinity, maxBytes = Infinity, advice }: ReceiveOptions,
) {
  const refusal = (text: string, remedy?: string) => new Error(remedy ? `${text}. ${remedy}` : text);
  if (files > maxFiles)
    throw refusal(`${files} files and folders are more than the limit of ${maxFiles}`, advice?.maxFiles);
  if (bytes > maxBytes)
    throw refusal(`${bytes} bytes are more than the limit of ${maxBytes}`, advice?.maxBytes);
}

async function receiveAll(
  channel: TransferChannel,
  folder: string,
  options: ReceiveOptions,
): Promise<string[]> {
  const announced = await next(channel, "begin");
  checkLimits(announced.entries, announced.bytes, options);
  await mkdir(folder, { recursive: true });
  if (options.into) await new Destination(folder).makeFolder(options.into);
  const destination = new Destination(join(folder, options.into ?? ""));
  const files: string[] = [];
  let bytes = 0;
  for (;;) {
    checkLimits(files.length + destination.folderCount, bytes, options);
    const entry = await next(channel, "folder", "file", "end");
    if (entry.type === "end") return files;
    if (entry.type === "folder") {
      await destination.makeFolder(entry.path);
      continue;
    }
    const end = bytes + entry.size;
    checkLimits(files.push(entry.path), end, options);
    const file = await destination.createFile(entry.path, entry.executable);
    try {
      while (bytes < end) {
        const { data } = await next(channel, "data");
        if (!(data instanceof Uint8Array) || bytes + data.length > end)
          throw new Error(`${entry.path} is not of the size that was announced`);
        await file.writeFile(data);
        bytes += data.length;
        options.onProgress?.({ bytes, totalBytes: announced.bytes });
      }
    } finally {
      await file.close();
    }
  }
}

/**
 * Writes what `sendFiles` sends into `folder`, and resolves to the files' relative paths. A failure
 * closes the channel, and leaves what was written so far, so receive into a draft and rename it.
 */
export async function receiveFiles(
  channel: TransferChannel,
  folder: string,
  options: ReceiveOptions = {},
): Promise<string[]> {
  const { signal } = options;
  using _ = onAbort(signal, () => channel.close());
  try {
    signal?.throwIfAborted();
    const files = await receiveAll(channel, folder, options);
    void channel.send({ type: "done" });
    return files;
  } catch (error) {
    throw passOn(channel, signal?.aborted ? signal.reason : error);
  }
}
