// An Arrow file (Feather) or stream, whose pieces are its record batches. Both are a series of messages: the schema,
// and then dictionaries and batches. A piece is read as a short stream of just the messages that it needs.

import type * as Arrow from "apache-arrow";
import { importOptional } from "../../../support/validation/optional.js";
import type { DType } from "../../dtype.js";
import { lz4FrameDecoder, zstdDecoder } from "./codecs.js";
import { type Cells, type Column, type Format, type Range, readRanges } from "./format.js";

interface RecordBatch {
  rows: number;
  schema: Uint8Array;
  messages: Range[];
  codec: Arrow.CompressionType | undefined;
}

const FILE_MAGIC = "ARROW1";
/** Stands before the length of each message. */
const CONTINUATION = -1;

const loadArrow = () => importOptional("apache-arrow", "Reading Arrow", () => import("apache-arrow"));
type Library = Awaited<ReturnType<typeof loadArrow>>;

const bytesAt = async (path: string, start: number, length: number) =>
  Buffer.from((await readRanges(path, [start, start + length])).buffer);

export function beginsAsArrow(head: Buffer): boolean {
  return head.toString("latin1").startsWith(FILE_MAGIC) || head.readInt32LE() === CONTINUATION;
}

interface Located {
  message: Arrow.Message;
  range: Range;
}

/** Undefined at the mark that ends a stream. */
async function messageAt(
  { Message }: Library,
  path: string,
  size: number,
  start: number,
): Promise<Located | undefined> {
  const prefix = await bytesAt(path, start, 8);
  if (prefix.readInt32LE() !== CONTINUATION) throw new Error(`it has no message at byte ${start}`);
  const length = prefix.readInt32LE(4);
  if (length === 0) return undefined;
  const message = Message.decode(await bytesAt(path, start + 8, length));
  const end = start + 8 + length + message.bodyLength;
  if (!(message.bodyLength >= 0 && end <= size)) throw new Error("it is cut short");
  return { message, range: [start, end] };
}

/** A stream begins with its schema. A file has that in a footer, with the places of its other messages. */
async function contentsOf(library: Library, path: string, size: number) {
  const messages: Located[] = [];
  if ((await bytesAt(path, 0, 4)).readInt32LE() === CONTINUATION) {
    for (
      let start = 0, next;
      start < size && (next = await messageAt(library, path, size, start));
      start = next.range[1]
    )
      messages.push(next);
    const first = messages.shift()?.message;
    if (!first?.isSchema()) throw new Error("it has no schema");
    return { schema: first.header(), messages };
  }
  const tail = await bytesAt(path, size - 10, 10);
  if (tail.toString("latin1", 4) !== FILE_MAGIC) throw new Error("it is cut short");
  const { Footer } = await import("apache-arrow/ipc/metadata/file");
  const footer = Footer.decode(await bytesAt(path, size - 10 - tail.readInt32LE(), tail.readInt32LE()));
  for (const { offset } of [...footer.dictionaryBatches(), ...footer.recordBatches()]) {
    const next = await messageAt(library, path, size, offset);
    if (!next) throw new Error(`it has no message at byte ${offset}`);
    messages.push(next);
  }
  return { schema: footer.schema, messages };
}

function schemaMessage({ Message }: Library, schema: Arrow.Schema): Uint8Array {
  const encoded = Message.encode(Message.from(schema));
  const bytes = Buffer.alloc(8 + 8 * Math.ceil(encoded.length / 8));
  bytes.writeInt32LE(CONTINUATION);
  bytes.writeInt32LE(bytes.length - 8, 4);
  bytes.set(encoded, 8);
  return bytes;
}

function isList({ DataType }: Library, type: Arrow.DataType): boolean {
  return DataType.isList(type) || DataType.isLargeList(type) || DataType.isFixedSizeList(type);
}

function columnOf(library: Library, name: string, type: Arrow.DataType, depth = 0): Column {
  const { DataType, Precision } = library;
  const numeric = (dtype: string) => ({ name, dtype: dtype as DType, depth });
  if (isList(library, type)) return columnOf(library, name, type.children[0]!.type, depth + 1);
  if (DataType.isDictionary(type)) return columnOf(library, name, type.dictionary, depth);
  if (DataType.isInt(type)) return numeric(`${type.isSigned ? "" : "u"}int${type.bitWidth}`);
  if (DataType.isFloat(type)) return numeric(type.precision === Precision.DOUBLE ? "float64" : "float32");
  if (DataType.isDecimal(type)) return numeric("float64");
  return DataType.isBool(type) ? numeric("bool") : { name };
}

/** Turns what apache-arrow gives for a value of this type into what hyparquet would. */
function converterFor(library: Library, type: Arrow.DataType): (value: unknown) => unknown {
  const { DataType, Precision } = library;
  const unlessNull =
    <Value>(convert: (value: Value) => unknown) =>
    (value: unknown) =>
      value === null || value === undefined ? null : convert(value as Value);
  const inner = (type.children ?? []).map((child) => converterFor(library, child.type));

  if (isList(library, type)) {
    const item = type.children[0]!.type as Arrow.DataType;
    const isTyped = DataType.isInt(item) || (DataType.isFloat(item) && item.precision !== Precision.HALF);
    return unlessNull((list: Arrow.Vector) =>
      isTyped && list.nullCount === 0 ? list.toArray() : Array.from(list, inner[0]!),
    );
  }
  if (DataType.isStruct(type)) {
    return unlessNull((row: Arrow.StructRow) => {
      const values = row.toArray();
      return Object.fromEntries(type.children.map(({ name }, at) => [name, inner[at]!(values[at])]));
    });
  }
  if (DataType.isMap(type)) {
    const convert = converterFor(library, type.valueType);
    return unlessNull((map: Iterable<[string, unknown]>) =>
      Object.fromEntries(Array.from(map, ([key, value]) => [key, convert(value)])),
    );
  }
  if (DataType.isDictionary(type)) return converterFor(library, type.dictionary);
  if (DataType.isDecimal(type))
    return unlessNull((digits: bigint) => Number(`${digits.toString()}e${-type.scale}`));
  if (DataType.isTimestamp(type) || DataType.isDate(type)) return unlessNull((ms: number) => new Date(ms));
  return unlessNull((value) => value);
}

export const arrow: Format<RecordBatch> = {
  async describe(path, size) {
    const library = await loadArrow();
    const contents = await contentsOf(library, path, size);
    const schema = schemaMessage(library, contents.schema);
    const dictionaries = new Map<number, Range[]>();
    const pieces: RecordBatch[] = [];
    for (const { message, range } of contents.messages) {
      if (message.isDictionaryBatch()) {
        const { id, isDelta } = message.header();
        dictionaries.set(id, [...((isDelta && dictionaries.get(id)) || []), range]);
      } else if (message.isRecordBatch()) {
        const { length, compression } = message.header();
        const messages = [...[...dictionaries.values()].flat(), range];
        pieces.push({ rows: length, schema, messages, codec: compression?.type });
      }
    }
    return { columns: contents.schema.fields.map(({ name, type }) => columnOf(library, name, type)), pieces };
  },

  async read({ path }, { schema, messages, codec }, columns) {
    const library = await loadArrow();
    const { compressionRegistry: codecs, CompressionType, RecordBatchReader } = library;
    // The registry is the whole program's, which may have put codecs of its own there.
    if (codec !== undefined && !codecs.get(codec))
      codecs.set(codec, {
        decode: await (codec === CompressionType.ZSTD ? zstdDecoder() : lz4FrameDecoder()),
      });

    const [batch] = RecordBatchReader.from([schema, await readRanges(path, ...messages)]).readAll();
    return columns.map(({ name }): Cells => {
      const vector = batch!.getChild(name)!;
      const convert = converterFor(library, vector.type);
      return (row) => convert(vector.get(row));
    });
  },
};
