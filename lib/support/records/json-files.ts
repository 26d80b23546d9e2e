/** Files of JSON objects, written so that a kill at any moment tears a last line at worst. */
import { createReadStream, statSync } from "node:fs";
import { type FileHandle, open, readFile } from "node:fs/promises";
import { chunkDecoder, decodeText } from "../system/text.js";
import { isRecord } from "../validation/records.js";
import { writeError } from "./atomic.js";
import { parseJson, stringifyJson } from "./json.js";

type Entry = Record<string, unknown>;

const MAX_LINE_LENGTH = 64 * 2 ** 20;
/** A line ends in LF, CRLF or CR. This finds the last kind in text that was split at LF. */
const LONE_CR = /\r(?!$)/;

/** Unlike `existsSync`, it throws for a file that we may not look at, which must not pass for an empty one. */
const exists = (path: string) => statSync(path, { throwIfNoEntry: false }) !== undefined;

/** `trim` also takes away a byte-order mark. */
function parseEntry(text: string): Entry | undefined {
  try {
    const value = parseJson(text.trim());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function damaged(place: string): Error {
  return new Error(`${place} is not a JSON object. Mend it or remove it.`);
}

/** `undefined` if the file is missing, or was created and never filled. */
export async function readObject(path: string): Promise<Entry | undefined> {
  const text = exists(path) ? decodeText(await readFile(path), path) : "";
  const entry = parseEntry(text);
  if (!entry && text.trim() !== "") throw damaged(path);
  return entry;
}

/** Passes on the object of each line, leaving out a torn last one. A missing file has no lines. */
export async function readLines(path: string, take: (entry: Entry) => void): Promise<void> {
  if (!exists(path)) return;
  const decode = chunkDecoder(path);
  let [pending, number] = ["", 0];
  const takeLine = (line: string) => {
    number++;
    const entry = parseEntry(line);
    if (entry) take(entry);
    else if (line.trim() !== "") throw damaged(`Line ${number} of ${path}`);
  };

  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    const pieces = decode(chunk).split("\n");
    pieces[0] = pending + pieces[0];
    pending = pieces.pop()!;
    for (const piece of pieces) piece.split(LONE_CR).forEach(takeLine);
    if (pending.length > MAX_LINE_LENGTH) throw new Error(`Line ${number + 1} of ${path} is over 64 MiB.`);
  }
  const lines = pending.split("\r");
  const last = lines.pop()!;
  lines.forEach(takeLine);
  // A torn line is the start of an object. A list, such as all the lines saved as one, is not.
  if (parseEntry(last) || last.trimStart().startsWith("[")) takeLine(last);
}

export const toLine = (entry: object): string => `${stringifyJson(entry)}\n`;

/** What follows the file's last line break. */
async function readTail(file: FileHandle, size: number): Promise<Buffer> {
  for (let wanted = 4096; ; wanted *= 8) {
    const length = Math.min(wanted, size);
    const { buffer } = await file.read(Buffer.alloc(length), 0, length, size - length);
    const lineBreak = Math.max(buffer.lastIndexOf("\n"), buffer.lastIndexOf("\r"));
    if (lineBreak !== -1 || length === size) return buffer.subarray(lineBreak + 1);
  }
}

/** Adds lines to a file, in the order of the calls. */
export class LineWriter {
  readonly #path: string;
  readonly #file: FileHandle;
  #writes = Promise.resolve();

  private constructor(path: string, file: FileHandle) {
    this.#path = path;
    this.#file = file;
  }

  /** Cuts off a torn last line, which would otherwise spoil the next. */
  static async open(path: string): Promise<LineWriter> {
    const file = await open(path, "a+");
    try {
      const { size } = await file.stat();
      const tail = await readTail(file, size);
      if (parseEntry(tail.toString())) await file.appendFile("\n");
      else if (tail.length > 0) await file.truncate(size - tail.length);
      return new LineWriter(path, file);
    } catch (cause) {
      await file.close();
      throw writeError(path, cause);
    }
  }

  /** Resolves once the line is on disk. After a write has failed, as on a full disk, all later ones do. */
  append(entry: object): Promise<void> {
    const line = toLine(entry);
    this.#writes = this.#writes.then(() => this.#write(line));
    return this.#writes;
  }

  async close(): Promise<void> {
    // Whoever called append() has had the error.
    await this.#writes.catch(() => {});
    await this.#file.close();
  }

  async #write(line: string): Promise<void> {
    try {
      await this.#file.appendFile(line);
      await this.#file.datasync();
    } catch (cause) {
      throw writeError(this.#path, cause);
    }
  }
}
