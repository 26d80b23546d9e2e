import { type FileHandle, open } from "node:fs/promises";
import { deserialize } from "node:v8";
import { FORMAT_VERSION, type Graph, HEADER_BYTES, MAGIC, MAX_CHUNK_BYTES } from "../format.js";

export interface ParsedPayload {
  graph: Graph;
  buffers: ArrayBuffer[];
}

export function parsePayload(bytes: Uint8Array): ParsedPayload {
  const all = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  let position = HEADER_BYTES + parseHeader(all, all.length);
  const graph = parseGraph(all.subarray(HEADER_BYTES, position), all.length);
  const buffers = graph.bufferLengths.map(
    (length) => new Uint8Array(all.subarray(position, (position += length))).buffer,
  );
  return { graph, buffers };
}

/** Reads each buffer straight into its own memory, so that a large payload is held only once. */
export async function readPayload(path: string): Promise<ParsedPayload> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const graphLength = parseHeader(Buffer.from(await readNext(file, Math.min(size, HEADER_BYTES))), size);
    const graph = parseGraph(Buffer.from(await readNext(file, graphLength)), size);
    const buffers = [];
    for (const length of graph.bufferLengths) buffers.push(await readNext(file, length));
    return { graph, buffers };
  } finally {
    await file.close();
  }
}

async function readNext(file: FileHandle, length: number): Promise<ArrayBuffer> {
  const buffer = new ArrayBuffer(length);
  for (let filled = 0; filled < length;) {
    const { bytesRead } = await file.read(
      new Uint8Array(buffer, filled, Math.min(length - filled, MAX_CHUNK_BYTES)),
    );
    if (bytesRead === 0) throw damaged("it was cut short");
    filled += bytesRead;
  }
  return buffer;
}

/** Gives the length of the graph. */
function parseHeader(header: Buffer, size: number): number {
  if (size < HEADER_BYTES) throw damaged("it was cut short");
  if (header.toString("latin1", 0, MAGIC.length) !== MAGIC)
    throw damaged("it does not begin as a payload does");
  const version = header.readUInt32LE(4);
  if (version !== FORMAT_VERSION) {
    throw new Error(
      `The payload has format version ${version}, but this torch-distributor reads version ${FORMAT_VERSION}. ` +
        "Install the same version of torch-distributor on every host.",
    );
  }
  const graphLength = Number(header.readBigUInt64LE(8));
  if (HEADER_BYTES + graphLength > size) throw damaged("it was cut short");
  return graphLength;
}

function parseGraph(bytes: Buffer, size: number): Graph {
  let graph: Graph;
  let expected: number;
  try {
    graph = deserialize(bytes) as Graph;
    expected = graph.bufferLengths.reduce((sum, length) => sum + length, HEADER_BYTES + bytes.length);
  } catch (cause) {
    throw damaged(
      "its contents cannot be read (if a newer Node wrote it, run the same Node on every host)",
      cause,
    );
  }
  if (size !== expected) throw damaged(`it has ${size} bytes where ${expected} were written`);
  return graph;
}

export function damaged(how: string, cause?: unknown): Error {
  return new Error(`The payload is damaged: ${how}.`, cause === undefined ? {} : { cause });
}
