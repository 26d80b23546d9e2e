import { type FileHandle, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Destination } from "./destination.js";
import type { FilePart, TransferOptions } from "./parts.js";

export interface TransferLimits {
  maxBytes?: number;
  /** Folders count too. */
  maxFiles?: number;
  /** Follows a refusal, and says how to raise that limit. */
  advice?: { maxBytes: string; maxFiles: string };
}

export interface ReceiveOptions extends TransferOptions, TransferLimits {
  /** A folder inside the given one, which gets the files in its place. The sender may have chosen it. */
  into?: string;
}

export interface Received {
  /** Relative to the folder. */
  files: string[];
  /** What the sender left out, each with the reason. */
  skipped: string[];
}

function checkLimits(
  files: number,
  bytes: number,
  { maxFiles = Infinity, maxBytes = Infinity, advice }: TransferLimits,
): void {
  const refusal = (text: string, remedy?: string) => new Error(remedy ? `${text}. ${remedy}` : text);
  if (files > maxFiles)
    throw refusal(`${files} files and folders are more than the limit of ${maxFiles}`, advice?.maxFiles);
  if (bytes > maxBytes)
    throw refusal(`${bytes} bytes are more than the limit of ${maxBytes}`, advice?.maxBytes);
}

async function openDestination(folder: string, into?: string): Promise<Destination> {
  await mkdir(folder, { recursive: true });
  if (into) await new Destination(folder).makeFolder(into);
  return new Destination(join(folder, into ?? ""));
}

/**
 * Writes the parts into `folder`, which is made once they are known to be within the limits. A failure leaves what
 * was written so far, so receive into a draft and rename it.
 */
export async function receiveFiles(
  parts: AsyncIterable<FilePart>,
  folder: string,
  options: ReceiveOptions = {},
): Promise<Received> {
  const received: Received = { files: [], skipped: [] };
  let totals: { entries: number; bytes: number } | undefined;
  let destination: Destination | undefined;
  let file: FileHandle | undefined;
  let entries = 0;
  let bytes = 0;
  /** What `bytes` will be when the open file is whole. */
  let fileEnd = 0;
  const wrongSize = () => new Error(`${received.files.at(-1)} is not of the size that was announced`);

  try {
    for await (const part of parts) {
      options.signal?.throwIfAborted();
      if (part.kind === "totals") checkLimits((totals = part.totals).entries, totals.bytes, options);
      destination ??= await openDestination(folder, options.into);
      if (part.kind === "data") {
        if (!file) throw new Error("data came before its file");
        if (!((bytes += part.data.length) <= fileEnd)) throw wrongSize();
        await file.writeFile(part.data);
        options.onProgress?.({ bytes, totalBytes: totals?.bytes ?? fileEnd });
        continue;
      }
      if (bytes < fileEnd) throw wrongSize();
      if (part.kind === "skipped") received.skipped.push(part.skipped);
      if (part.kind === "folder") await destination.makeFolder(part.folder);
      if (part.kind === "file") {
        const { path, size, ...permissions } = part.file;
        checkLimits(received.files.push(path), (fileEnd += size), options);
        await file?.close();
        file = await destination.createFile(path, permissions);
      }
      if (part.kind === "folder" || part.kind === "file") entries++;
      checkLimits(received.files.length + destination.folderCount, bytes, options);
    }
  } finally {
    await file?.close();
  }
  options.signal?.throwIfAborted();
  if (bytes < fileEnd) throw wrongSize();
  if (totals && entries !== totals.entries)
    throw new Error(`${totals.entries} files and folders were announced, but ${entries} came`);
  return received;
}
