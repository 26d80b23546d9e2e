// PyTorch's zip archives, which hold one top folder and store their entries without compression.

import { crc32 } from "node:zlib";
import type { Entry, ZipFile } from "yauzl";
import { describe } from "../../support/validation/arguments.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { type DType, dtypes } from "../dtype.js";
import type { Tensor } from "../tensor.js";
import { FormatError, type InputFile } from "./input.js";

/** yauzl's own errors are about the archive. Those of the system have a `syscall`. */
function asFormatError(error: NodeJS.ErrnoException): never {
  if (error.syscall) throw error;
  throw new FormatError(
    /end of central directory record/i.test(error.message)
      ? "it is cut short, or is no zip archive"
      : `its zip directory is damaged (${error.message})`,
  );
}

async function listEntries(file: InputFile): Promise<[ZipFile, Entry[]]> {
  const { default: yauzl } = await import("yauzl");
  // The zip is never closed, since the descriptor is the file's.
  const zip = await yauzl.fromFdPromise(file.handle.fd, { autoClose: false });
  const entries: Entry[] = [];
  for await (const entry of zip.eachEntry()) entries.push(entry);
  return [zip, entries];
}

/** Entries are named without the top folder, as in `data/0`. Use it inside `withFile`, one read at a time. */
export class Archive {
  private constructor(
    private readonly file: InputFile,
    private readonly zip: ZipFile,
    private readonly entries: Map<string, Entry>,
  ) {}

  static async open(file: InputFile): Promise<Archive> {
    const [zip, entries] = await listEntries(file).catch(asFormatError);
    // Entries that overlap could claim any amount of memory between them.
    const claimed = entries.reduce((sum, entry) => sum + entry.compressedSize, 0);
    if (claimed > file.size) throw new FormatError(`its entries claim ${claimed} bytes of its ${file.size}`);
    const named = entries.map((entry) => [entry.fileName.replace(/^[^/]*\//, ""), entry] as const);
    return new Archive(file, zip, new Map(named));
  }

  get names(): string[] {
    return [...this.entries.keys()];
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  /** An entry's length in bytes. */
  sizeOf(name: string): number {
    return this.#entry(name).uncompressedSize;
  }

  async read(name: string): Promise<Buffer> {
    const bytes = await this.file.read(await this.#positionOf(name), this.sizeOf(name));
    this.#checkSum(name, crc32(bytes));
    return bytes;
  }

  /** All of an entry, as a tensor of one dimension. One that is mapped is not read, so its checksum is not checked. */
  async readTensor(name: string, dtype: DType, mmap = false): Promise<Tensor> {
    const count = this.sizeOf(name) / dtypes[dtype].bytes;
    if (!Number.isInteger(count))
      throw new FormatError(`${describe(name)} has ${this.sizeOf(name)} bytes, which ${dtype} does not fill`);
    const stored = { name, position: await this.#positionOf(name), dtype, shape: [count] };
    if (mmap) return this.file.tensor(stored, true);
    let sum: number | undefined;
    const tensor = await this.file.readTensor(stored, (chunk) => {
      sum = crc32(chunk, sum);
    });
    if (sum !== undefined) this.#checkSum(name, sum);
    return tensor;
  }

  #entry(name: string): Entry {
    const entry = this.entries.get(name);
    if (!entry) throw new FormatError(`it has no entry ${describe(name)}`);
    if (entry.compressionMethod !== 0 || entry.isEncrypted()) {
      throw new FormatError(
        `its entry ${describe(name)} is compressed or encrypted. Unzip it, and pack it again with \`zip -0 -r\``,
      );
    }
    return entry;
  }

  async #positionOf(name: string): Promise<number> {
    const header = this.zip.readLocalFileHeaderPromise(this.#entry(name), { minimal: true });
    return (await header.catch(asFormatError)).fileDataStart;
  }

  /** Only a warning, since Python opens such a file. It writes 0 when told to skip the checksums. */
  #checkSum(name: string, sum: number): void {
    const stored = this.#entry(name).crc32;
    if (stored === 0 || stored === sum) return;
    const { path } = this.file;
    warnOnce(`${path} may be damaged: its entry ${describe(name)} fails its checksum.`, `checksum ${path}`);
  }
}
