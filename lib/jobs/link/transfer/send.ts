import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, relative } from "node:path";
import { type FileEntry, listFiles } from "./list.js";
import type { FilePart, TransferOptions } from "./parts.js";

const CHUNK_BYTES = 2 ** 18;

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

/** Reads the files bit by bit, as the parts are asked for. `receiveFiles` writes them. */
export async function* partsOf(
  entries: readonly FileEntry[],
  onProgress?: TransferOptions["onProgress"],
): AsyncGenerator<FilePart> {
  const totalBytes = entries.reduce((sum, entry) => sum + (entry.type === "file" ? entry.size : 0), 0);
  let bytes = 0;
  yield { kind: "totals", totals: { entries: entries.length, bytes: totalBytes } };
  for (const entry of entries) {
    if (entry.type === "folder") {
      yield { kind: "folder", folder: entry.path };
      continue;
    }
    yield { kind: "file", file: { path: entry.path, size: entry.size, ...entry.permissions } };
    for await (const data of contentOf(entry)) {
      yield { kind: "data", data };
      bytes += data.length;
      onProgress?.({ bytes, totalBytes });
    }
  }
}

/** A file that a job wrote, or a folder's contents. What cannot be sent is named, and does not cost the rest. */
export async function* partsOfOutput(source: string): AsyncGenerator<FilePart> {
  const as = (await stat(source)).isFile() ? basename(source) : "";
  const skipped: string[] = [];
  const onSkip = (file: string, reason: string) =>
    skipped.push(`${relative(source, file) || "."}: ${reason}`);
  yield* partsOf(await listFiles(source, { as, confined: true, onSkip }));
  for (const each of skipped) yield { kind: "skipped", skipped: each };
}
