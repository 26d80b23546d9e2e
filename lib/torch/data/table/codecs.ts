// The kinds of compression that neither Node 20 nor the table libraries can read. Each is an optional package.
// Results are copied, since the libraries lay typed arrays over them, which must be aligned.

import { importOptional } from "../../../support/validation/optional.js";

type Bytes = Uint8Array;

const loadLz4 = () => importOptional("lz4-napi", "LZ4 compression", () => import("lz4-napi"));

/** The most that one byte of LZ4 can stand for. */
const LZ4_MAX_RATIO = 255;

export async function zstdDecoder(): Promise<(bytes: Bytes) => Bytes> {
  const { decompress } = await importOptional("fzstd", "Zstandard compression", () => import("fzstd"));
  return (bytes) => new Uint8Array(decompress(bytes));
}

/** For a frame of blocks, as in an Arrow buffer. */
export async function lz4FrameDecoder(): Promise<(frame: Bytes) => Bytes> {
  const { decompressFrameSync } = await loadLz4();
  return (frame) => new Uint8Array(decompressFrameSync(Buffer.from(frame)));
}

/** For one block, as in a Parquet page. */
export async function lz4BlockDecoder(): Promise<(block: Bytes, length: number) => Bytes> {
  const { uncompressSync } = await loadLz4();
  return (block, length) => {
    // The library allocates what it is told to, and ends the process if it cannot.
    if (length > LZ4_MAX_RATIO * block.length) throw new Error("its LZ4 data is damaged");
    const prefix = Buffer.alloc(4);
    prefix.writeUInt32LE(length);
    return new Uint8Array(uncompressSync(Buffer.concat([prefix, block])));
  };
}
