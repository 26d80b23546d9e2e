// Reading tensors out of a file that may lie: each range is checked against the file's size before it is allocated.

import { constants, type FileHandle, open } from "node:fs/promises";
import { addon } from "../../addon/addon.js";
import { describe } from "../../support/validation/arguments.js";
import { type DType, dtypes } from "../dtype.js";
import { empty } from "../generated/functions.js";
import { handleOf, type Tensor } from "../tensor.js";
import { type Format, rightLoaderFor } from "./formats.js";
import { mapTensor } from "./mapped.js";

/** Small enough to stay in the processor's cache between the read and the copy. */
export const CHUNK_BYTES = 2 ** 20;
const MOST_DIMENSIONS = 64;

/** What is wrong with a file, as a clause. `withFile` adds the path. */
export class FormatError extends Error {}

export function byteCount(dtype: DType, shape: readonly number[]): number {
  return shape.includes(0) ? 0 : shape.reduce<number>((bytes, size) => bytes * size, dtypes[dtype].bytes);
}

export function isSize(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

export function isSizes(value: unknown): value is number[] {
  return Array.isArray(value) && value.length <= MOST_DIMENSIONS && value.every(isSize);
}

/** A tensor whose elements lie in row-major order at `position`. */
export interface StoredTensor {
  name: string;
  position: number;
  dtype: DType;
  shape: readonly number[];
}

function allocate({ name, dtype, shape }: StoredTensor): Tensor {
  try {
    return empty(shape, { dtype });
  } catch (error) {
    // With no elements, a shape passes the checks of size however large its other dimensions are.
    throw shape.includes(0)
      ? new FormatError(`tensor ${describe(name)} has the shape ${describe(shape)}`)
      : error;
  }
}

export class InputFile {
  readonly #chunks: Buffer[] = [];

  constructor(
    readonly path: string,
    readonly handle: FileHandle,
    readonly size: number,
  ) {}

  checkRange(position: number, length: number): void {
    const missing = position + length - this.size;
    if (missing > 0) throw new FormatError(`it is cut short, by at least ${missing} bytes`);
  }

  async read(position: number, length: number): Promise<Buffer> {
    this.checkRange(position, length);
    return this.#fill(Buffer.alloc(length), position);
  }

  /** With `mmap`, the tensor stays in the file if it can: if it is aligned, and its bytes need no check. */
  async tensor(stored: StoredTensor, mmap: boolean): Promise<Tensor> {
    const { position, dtype, shape } = stored;
    const length = byteCount(dtype, shape);
    const suits = length > 0 && dtype !== "bool" && position % dtypes[dtype].bytes === 0;
    if (!mmap || !suits) return this.readTensor(stored);
    this.checkRange(position, length);
    return mapTensor(this.handle.fd, position, dtype, shape);
  }

  /** Reads straight into a new tensor's memory, one call at a time. `see` gets each piece before it is copied. */
  async readTensor(stored: StoredTensor, see?: (chunk: Buffer) => void): Promise<Tensor> {
    const { position, dtype, shape } = stored;
    const length = byteCount(dtype, shape);
    this.checkRange(position, length);
    const tensor = allocate(stored);
    const readPiece = async (offset: number) => {
      const buffer = (this.#chunks[(offset / CHUNK_BYTES) % 2] ??= Buffer.allocUnsafe(CHUNK_BYTES));
      return this.#fill(buffer.subarray(0, Math.max(0, length - offset)), position + offset);
    };
    const store = async (chunk: Buffer, offset: number) => {
      see?.(chunk);
      addon.writeTensorBytes(handleOf(tensor), offset, chunk);
    };
    // Node's threads read the next piece while this one stores the last.
    for (let offset = 0, chunk = await readPiece(0); offset < length; offset += CHUNK_BYTES)
      [chunk] = await Promise.all([readPiece(offset + CHUNK_BYTES), store(chunk, offset)]);
    if (dtype === "bool") tensor.view("uint8").clampMax_(1); // kernels count on 0 or 1
    return tensor;
  }

  async #fill(into: Buffer, position: number): Promise<Buffer> {
    for (let done = 0; done < into.length;) {
      const { bytesRead } = await this.handle.read(into, done, into.length - done, position + done);
      if (bytesRead === 0) throw new FormatError("it is cut short");
      done += bytesRead;
    }
    return into;
  }
}

export interface Loader {
  format: Format;
  /** Completes "The file is not …". */
  expects: string;
  /** The `code` of the error for a bad file. */
  code: string;
}

/** The error for a file that `loader` cannot read. If another loader can, it says so in place of `problem`. */
export function refusal(path: string, { format, expects, code }: Loader, problem: string): Error {
  const message = `${path} is not ${expects}: ${rightLoaderFor(path, format) ?? problem}.`;
  return Object.assign(new Error(message), { code });
}

/** Opens `path` for as long as `use` runs, and turns a `FormatError` into the loader's refusal. */
export async function withFile<Result>(
  path: string,
  loader: Loader,
  use: (file: InputFile) => Promise<Result>,
): Promise<Result> {
  // Opening a named pipe would otherwise wait for a writer.
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat();
    if (!stats.isFile()) throw new FormatError("it is not a file");
    return await use(new InputFile(path, handle, stats.size));
  } catch (error) {
    throw error instanceof FormatError ? refusal(path, loader, error.message) : error;
  } finally {
    await handle.close();
  }
}
