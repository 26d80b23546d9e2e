/** What the two ends of a link say to each other. */

/** These are numbered, and sent again after a dropped connection until the peer has acknowledged them. */
export type Body =
  | { type: "open"; channel: number; topic: string }
  | { type: "message"; channel: number; message: object }
  /** The receiver has taken this many more bytes of the channel's messages. */
  | { type: "credit"; channel: number; bytes: number }
  | { type: "close"; channel: number }
  | { type: "end"; reason: string };

export type Header =
  /** The dialer's first frame on each connection. `resumes` says that the link exists already. */
  | { type: "hello"; id: string; resumes: boolean }
  | { type: "accepted" }
  | { type: "refused"; reason: string }
  /** `received` acknowledges the peer's frames up to that number. */
  | { type: "heartbeat"; received: number }
  | (Body & { number: number; received: number });

export interface Frame {
  header: Header;
  /** The `data` field of a message, which travels as it is. */
  data?: Uint8Array;
  /** Of the whole frame, in bytes. */
  size: number;
}

const MAX_FRAME_BYTES = 64 * 2 ** 20;
const PREFIX_BYTES = 8;

/** The length of the whole frame and that of its header, the header as JSON, and then any data. */
export function encodeFrame(header: Header, data?: Uint8Array): Buffer {
  const text = JSON.stringify(header);
  const headerBytes = Buffer.byteLength(text);
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + headerBytes + (data?.length ?? 0));
  bytes.writeUInt32BE(bytes.length);
  bytes.writeUInt32BE(headerBytes, 4);
  bytes.write(text, PREFIX_BYTES);
  if (data) bytes.set(data, PREFIX_BYTES + headerBytes);
  return bytes;
}

function decodeFrame(bytes: Buffer): Frame {
  const end = PREFIX_BYTES + bytes.readUInt32BE(4);
  const header = JSON.parse(bytes.toString("utf8", PREFIX_BYTES, end)) as Header | null;
  if (typeof header?.type !== "string") throw new Error("a frame had no type");
  return { header, data: end < bytes.length ? bytes.subarray(end) : undefined, size: bytes.length };
}

/** Puts frames together from the chunks in which a connection delivers them. */
export class FrameReader {
  readonly #length = Buffer.alloc(4);
  /** What is being filled: first a frame's length, and then the frame. */
  #target = this.#length;
  #filled = 0;

  *read(chunk: Buffer): Generator<Frame> {
    for (let start = 0; start < chunk.length;) {
      const copied = chunk.copy(this.#target, this.#filled, start);
      start += copied;
      if ((this.#filled += copied) < this.#target.length) return;
      if (this.#target === this.#length) {
        const size = this.#length.readUInt32BE();
        if (size <= PREFIX_BYTES || size > MAX_FRAME_BYTES)
          throw new Error(`a frame had ${size} bytes, and the limit is 64 MiB`);
        this.#target = Buffer.allocUnsafe(size);
        continue;
      }
      const bytes = this.#target;
      [this.#target, this.#filled] = [this.#length, 0];
      yield decodeFrame(bytes);
    }
  }
}
