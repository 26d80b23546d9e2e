/**
 * The bytes of c10d's TCPStore protocol (TCPStoreBackend.hpp). A request is one byte for its type, then its fields.
 * Numbers are little-endian, and a key, a value or a list starts with its length in 64 bits.
 */
import type { Readable } from "node:stream";

/** Each at the index that stands for it. */
const QUERIES = [
  "validate",
  "set",
  "compareSet",
  "get",
  "add",
  "check",
  "wait",
  "numKeys",
  "delete",
  "append",
  "multiGet",
  "multiSet",
  "cancelWait",
  "ping",
  "queuePush",
  "queuePop",
  "queueLength",
  "listKeys",
  "barrier",
] as const;
export type Query = (typeof QUERIES)[number];

const MAGIC_NUMBER = 0x3c85f7ce;
// c10d's own server takes keys of 8 KiB, values of 8 MiB, and as many keys in a request.
const MAX_KEY_BYTES = 2 ** 16;
const MAX_KEYS = 2 ** 17;
export const MAX_VALUE_BYTES = 2 ** 26;

/** A request that is well formed, but that the store cannot serve. The protocol has no reply for that. */
export class RefusedRequest extends Error {}

export const READY = Buffer.of(0);
export const NOT_READY = Buffer.of(1);
export const STOP_WAITING = Buffer.of(0);
export const WAIT_CANCELED = Buffer.of(1);

export function int64(value: bigint | number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64LE(BigInt(value));
  return bytes;
}

export const withLength = (bytes: Buffer): Buffer[] => [int64(bytes.length), bytes];

/** Reads one client's requests. Every method rejects once the client has gone. Keys are latin1, so any bytes pass. */
export class RequestReader {
  readonly #stream: Readable;
  #wake?: () => void;

  constructor(stream: Readable) {
    this.#stream = stream;
    // One listener for good: each new one would be called at once for a part of a field, and so spin.
    for (const event of ["readable", "close"]) stream.on(event, () => this.#wake?.());
  }

  /** A client's first request shows that it is one of c10d's, and no port scanner. */
  async isValidated(): Promise<boolean> {
    return (await this.bytes(1))[0] === 0 && (await this.bytes(4)).readUInt32LE() === MAGIC_NUMBER;
  }

  async query(): Promise<Query> {
    const code = (await this.bytes(1))[0]!;
    if (code >= QUERIES.length) throw new RefusedRequest(`it has the unknown type ${code}`);
    return QUERIES[code]!;
  }

  async integer(): Promise<bigint> {
    return (await this.bytes(8)).readBigInt64LE();
  }

  count(): Promise<number> {
    return this.#length("keys", MAX_KEYS);
  }

  async key(): Promise<string> {
    return (await this.bytes(await this.#length("bytes in a key", MAX_KEY_BYTES))).toString("latin1");
  }

  async keys(): Promise<string[]> {
    const keys = [];
    let bytes = 0;
    for (let left = await this.count(); left > 0; left--) {
      keys.push(await this.key());
      bytes += keys.at(-1)!.length;
      if (bytes > MAX_VALUE_BYTES) throw new RefusedRequest(`its keys have over ${MAX_VALUE_BYTES} bytes`);
    }
    return keys;
  }

  async value(): Promise<Buffer> {
    // A copy, or a stored value would hold on to the whole chunk that it came in.
    return Buffer.from(await this.bytes(await this.#length("bytes in a value", MAX_VALUE_BYTES)));
  }

  async bytes(length: number): Promise<Buffer> {
    if (length === 0) return Buffer.alloc(0);
    for (;;) {
      const bytes = this.#stream.read(length) as Buffer | null;
      if (bytes?.length === length) return bytes;
      if (bytes || this.#stream.destroyed) throw new Error("The client has gone.");
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  async #length(what: string, limit: number): Promise<number> {
    const length = (await this.bytes(8)).readBigUInt64LE();
    if (length > limit) throw new RefusedRequest(`it has ${length} ${what}, and the limit is ${limit}`);
    return Number(length);
  }
}
