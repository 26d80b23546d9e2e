/** What the two ends of a link say to each other. Each frame is one gRPC message. */

/** These are numbered, and sent again after a dropped connection until the peer has acknowledged them. */
export type Body =
  | { type: "open"; lane: number; topic: string }
  | { type: "message"; lane: number; message: object }
  /** The receiver has taken this many more bytes of the lane's messages. */
  | { type: "credit"; lane: number; bytes: number }
  | { type: "close"; lane: number }
  | { type: "goodbye"; reason: string };

export type Header =
  /** The dialer's first frame on each connection. `resumes` says that it has been welcomed before. */
  | { type: "hello"; id: string; resumes: boolean }
  | { type: "welcome" }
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

export const MAX_FRAME_BYTES = 64 * 2 ** 20;

/** The length of the header, the header as JSON, and then any data. */
export function encodeFrame(header: Header, data?: Uint8Array): Buffer {
  const text = JSON.stringify(header);
  const length = Buffer.byteLength(text);
  const bytes = Buffer.allocUnsafe(4 + length + (data?.length ?? 0));
  bytes.writeUInt32BE(length);
  bytes.write(text, 4);
  if (data) bytes.set(data, 4 + length);
  return bytes;
}

export function decodeFrame(bytes: Buffer): Frame {
  const end = 4 + bytes.readUInt32BE();
  const header = JSON.parse(bytes.toString("utf8", 4, end)) as Header | null;
  if (typeof header?.type !== "string") throw new Error("a frame had no type");
  return { header, data: end < bytes.length ? bytes.subarray(end) : undefined, size: bytes.length };
}
