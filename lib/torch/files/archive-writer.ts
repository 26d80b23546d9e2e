// Writes a zip archive as PyTorch does. Zip libraries for Node are asynchronous, and a save must finish in its call.
// The records are those of PKWARE's APPNOTE.TXT, always in their zip64 form.

import { writeFileSync } from "node:fs";
import { crc32 } from "node:zlib";

/** Each entry's data starts on such a boundary, so that it can be mapped into memory. */
const ALIGNMENT = 64;
const ZIP64_VERSION = 45;
/** The checksum follows the data, so that nothing is written twice and the file may be a pipe. */
const HAS_DESCRIPTOR = 8;
const FIRST_DOS_DATE = 0x21;
const IN_ZIP64 = 0xffffffff;
const LOCAL_HEADER_BYTES = 30;

/** Little-endian integers of the widths given. */
function pack(widths: string, ...values: number[]): Buffer {
  const fields = values.map((value, index) => {
    const field = Buffer.alloc(8);
    field.writeBigUInt64LE(BigInt(value));
    return field.subarray(0, Number(widths[index]));
  });
  return Buffer.concat(fields);
}

/** What an entry's local header and its record in the directory have in common. */
function description(checksum: number, name: Buffer, extra: Buffer): Buffer {
  const kind = pack("22222", ZIP64_VERSION, HAS_DESCRIPTOR, 0, 0, FIRST_DOS_DATE);
  return Buffer.concat([kind, pack("44422", checksum, IN_ZIP64, IN_ZIP64, name.length, extra.length)]);
}

export class ArchiveWriter {
  #position = 0;
  readonly #directory: Buffer[] = [];

  constructor(private readonly descriptor: number) {}

  /** Adds an entry, under the top folder, of whatever `fill` writes. */
  add(entry: string, fill: (write: (chunk: Buffer) => void) => void): void {
    const name = Buffer.from(`archive/${entry}`);
    const start = this.#position;
    const unknownSizes = pack("2288", 1, 16, 0, 0);
    const unpadded = start + LOCAL_HEADER_BYTES + name.length + unknownSizes.length + 4;
    const padding = Buffer.alloc((ALIGNMENT - (unpadded % ALIGNMENT)) % ALIGNMENT);
    const extra = Buffer.concat([unknownSizes, Buffer.from("FB"), pack("2", padding.length), padding]);
    this.#write(Buffer.concat([pack("4", 0x04034b50), description(0, name, extra), name, extra]));

    let [checksum, size] = [0, 0];
    fill((chunk) => {
      checksum = crc32(chunk, checksum);
      size += chunk.length;
      this.#write(chunk);
    });
    this.#write(pack("4488", 0x08074b50, checksum, size, size));

    const sizes = pack("22888", 1, 24, size, size, start);
    const record = [pack("42", 0x02014b50, ZIP64_VERSION), description(checksum, name, sizes)];
    this.#directory.push(Buffer.concat([...record, pack("22244", 0, 0, 0, 0, IN_ZIP64), name, sizes]));
  }

  finish(): void {
    const [start, count] = [this.#position, this.#directory.length];
    this.#write(Buffer.concat(this.#directory));
    const end = this.#position;
    const totals = [count, count, end - start, start];
    this.#write(pack("4822448888", 0x06064b50, 44, ZIP64_VERSION, ZIP64_VERSION, 0, 0, ...totals));
    this.#write(pack("4484", 0x07064b50, 0, end, 1));
    this.#write(pack("42222442", 0x06054b50, 0, 0, 0xffff, 0xffff, IN_ZIP64, IN_ZIP64, 0));
  }

  #write(bytes: Buffer): void {
    writeFileSync(this.descriptor, bytes);
    this.#position += bytes.length;
  }
}
