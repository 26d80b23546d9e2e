import { type DataNode, MAX_CHUNK_BYTES, MAX_PAYLOAD_BYTES, type ViewNode } from "../format.js";

interface Span {
  start: number;
  end: number;
}

interface Use extends Span {
  node: { buffer: number; byteOffset?: number };
}

interface Region extends Span {
  source: ArrayBufferLike;
  /** Zeros in front, which keep overlapping views aligned. */
  padding: number;
}

const ALIGNMENT = 8;

/** Sends only the bytes that some view shows. Views that overlap still share their memory on arrival. */
export class BufferTable {
  readonly #uses = new Map<ArrayBufferLike, Use[]>();
  readonly #regions: Region[] = [];

  addBuffer(buffer: ArrayBufferLike): DataNode {
    const node = { kind: "buffer" as const, buffer: -1 };
    this.#use(buffer, { node, start: 0, end: buffer.byteLength });
    return node;
  }

  addView(view: ArrayBufferView): ViewNode {
    const type = Buffer.isBuffer(view) ? "Buffer" : String(Reflect.get(view, Symbol.toStringTag));
    const length = type === "DataView" ? view.byteLength : (view as Uint8Array).length;
    const node: ViewNode = { kind: "view", type, buffer: -1, byteOffset: 0, length };
    this.#use(view.buffer, { node, start: view.byteOffset, end: view.byteOffset + view.byteLength });
    return node;
  }

  /** Tells each node where its bytes will be, and gives the length of each buffer. */
  layOut(): number[] {
    for (const [source, uses] of this.#uses) {
      for (const { start, end, members } of overlapping(uses)) {
        const padding = members.length > 1 ? start % ALIGNMENT : 0;
        const index = this.#regions.push({ source, start, end, padding }) - 1;
        for (const { node, start: offset } of members) {
          node.buffer = index;
          if ("byteOffset" in node) node.byteOffset = padding + offset - start;
        }
      }
    }
    return this.#regions.map(lengthOf);
  }

  /** The snapshot itself. Small buffers share a chunk, and large ones take several. */
  copy(otherBytes: number): Uint8Array[] {
    const total = this.#regions.reduce((sum, region) => sum + lengthOf(region), 0);
    if (otherBytes + total > MAX_PAYLOAD_BYTES) throw tooLarge(otherBytes + total);
    const chunks = Array.from(
      { length: Math.ceil(total / MAX_CHUNK_BYTES) },
      (_, index) => new Uint8Array(Math.min(MAX_CHUNK_BYTES, total - index * MAX_CHUNK_BYTES)),
    );
    let position = 0;
    for (const { source, start, end, padding } of this.#regions) {
      position += padding;
      for (let from = start; from < end;) {
        const offset = position % MAX_CHUNK_BYTES;
        const length = Math.min(end - from, MAX_CHUNK_BYTES - offset);
        chunks[Math.floor(position / MAX_CHUNK_BYTES)]!.set(new Uint8Array(source, from, length), offset);
        from += length;
        position += length;
      }
    }
    return chunks;
  }

  #use(buffer: ArrayBufferLike, use: Use): void {
    const uses = this.#uses.get(buffer);
    if (uses) uses.push(use);
    else this.#uses.set(buffer, [use]);
  }
}

function lengthOf({ start, end, padding }: Region): number {
  return padding + end - start;
}

function overlapping(uses: Use[]): (Span & { members: Use[] })[] {
  const groups: (Span & { members: Use[] })[] = [];
  for (const use of uses.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = groups.at(-1);
    if (last && use.start < last.end) {
      last.end = Math.max(last.end, use.end);
      last.members.push(use);
    } else groups.push({ start: use.start, end: use.end, members: [use] });
  }
  return groups;
}

function tooLarge(bytes: number): RangeError {
  return new RangeError(
    `Cannot send ${(bytes / 2 ** 30).toFixed(2)} GiB to another process: the limit is ${MAX_PAYLOAD_BYTES / 2 ** 30} GiB. ` +
      "Save the data to a file, and pass its path instead.",
  );
}
