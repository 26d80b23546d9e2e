import { mkdir } from "node:fs/promises";
import { Destination } from "./destination.js";
import { type OnProgress, passOn, type TransferChannel, type TransferMessage } from "./messages.js";

export interface ReceiveOptions {
  maxBytes?: number;
  /** Folders count too. */
  maxFiles?: number;
  onProgress?: OnProgress;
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
  { maxFiles = Infinity, maxBytes = Infinity }: ReceiveOptions,
) {
  if (files > maxFiles) throw new Error(`${files} files and folders are more than the limit of ${maxFiles}`);
  if (bytes > maxBytes) throw new Error(`${bytes} bytes are more than the limit of ${maxBytes}`);
}

async function receiveAll(
  channel: TransferChannel,
  folder: string,
  options: ReceiveOptions,
): Promise<string[]> {
  const announced = await next(channel, "begin");
  checkLimits(announced.entries, announced.bytes, options);
  await mkdir(folder, { recursive: true });
  const destination = new Destination(folder);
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
 * Writes what `sendFiles` sends into `folder`, and resolves to the files' relative paths. Close the channel to
 * cancel. A failure closes it too, and leaves what was written so far, so receive into a draft and rename it.
 */
export async function receiveFiles(
  channel: TransferChannel,
  folder: string,
  options: ReceiveOptions = {},
): Promise<string[]> {
  try {
    const files = await receiveAll(channel, folder, options);
    void channel.send({ type: "done" });
    return files;
  } catch (error) {
    throw passOn(channel, error);
  }
}
