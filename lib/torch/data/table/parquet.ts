// A Parquet file, whose pieces are its row groups.

import { brotliDecompressSync, gunzipSync } from "node:zlib";
import type { AsyncBuffer, Compressors, FileMetaData, SchemaElement, SchemaTree } from "hyparquet";
import { importOptional } from "../../../support/validation/optional.js";
import type { DType } from "../../dtype.js";
import { pieceAt } from "../pieces.js";
import { lz4BlockDecoder, zstdDecoder } from "./codecs.js";
import { type Cells, type Column, type Format, readRanges } from "./format.js";

interface RowGroup {
  rows: number;
  group: number;
}

const loadHyparquet = () => importOptional("hyparquet", "Reading Parquet", () => import("hyparquet"));

function bufferOf(path: string, size: number): AsyncBuffer {
  return {
    byteLength: size,
    slice: async (start, end = size) => (await readRanges(path, [start, end])).buffer,
  };
}

/** Its default of 512 KiB would be read again for most pieces of a shuffled folder. */
const FOOTER_GUESS = { initialFetchSize: 2 ** 16 };

const PLAIN: Record<string, DType> = {
  BOOLEAN: "bool",
  INT32: "int32",
  INT64: "int64",
  FLOAT: "float32",
  DOUBLE: "float64",
};

function dtypeOf({
  type,
  converted_type: converted,
  logical_type: logical,
}: SchemaElement): DType | undefined {
  if (logical?.type === "INTEGER") return `${logical.isSigned ? "" : "u"}int${logical.bitWidth}` as DType;
  if (logical?.type === "FLOAT16") return "float32";
  if (converted === "DECIMAL") return "float64";
  if (converted && /^U?INT_\d+$/.test(converted)) return converted.toLowerCase().replace("_", "") as DType;
  return converted || logical ? undefined : PLAIN[type ?? ""];
}

/** A list is a group around a repeated group around its element, or, in old files, just a repeated element. */
function columnOf(tree: SchemaTree): Column {
  const { name } = tree.element;
  let depth = 0;
  for (let node = tree, isInList = false; ; node = node.children[0]!) {
    const { element, children } = node;
    const isRepeated = element.repetition_type === "REPEATED";
    if (isRepeated) depth++;
    const dtype = children.length === 0 && dtypeOf(element);
    if (dtype) return { name, dtype, depth };
    const isList = element.converted_type === "LIST" || element.logical_type?.type === "LIST";
    if (children.length !== 1 || !(isList || (isInList && isRepeated))) return { name };
    isInList = isList;
  }
}

async function compressorsFor(metadata: FileMetaData): Promise<Compressors> {
  const used = metadata.row_groups[0]!.columns.map((column) => column.meta_data?.codec);
  // A Buffer may be a slice of a pool, where hyparquet expects bytes of their own.
  return {
    GZIP: (bytes) => new Uint8Array(gunzipSync(bytes)),
    BROTLI: (bytes) => new Uint8Array(brotliDecompressSync(bytes)),
    ...(used.includes("LZ4_RAW") && { LZ4_RAW: await lz4BlockDecoder() }),
    ...(used.includes("ZSTD") && { ZSTD: await zstdDecoder() }),
  };
}

/** The footer that was read last, by its file. The next piece is usually in the same one. */
let lastFooter: { file: WeakRef<object>; metadata: FileMetaData } | undefined;

export const parquet: Format<RowGroup> = {
  async describe(path, size) {
    const { parquetMetadataAsync, parquetSchema } = await loadHyparquet();
    const metadata = await parquetMetadataAsync(bufferOf(path, size), FOOTER_GUESS);
    return {
      columns: parquetSchema(metadata).children.map(columnOf),
      pieces: metadata.row_groups.map(({ num_rows: rows }, group) => ({ rows: Number(rows), group })),
    };
  },

  async read(file, { rows, group }, columns) {
    const { parquetMetadataAsync, parquetRead } = await loadHyparquet();
    const buffer = bufferOf(file.path, file.size);
    if (lastFooter?.file.deref() !== file)
      lastFooter = { metadata: await parquetMetadataAsync(buffer, FOOTER_GUESS), file: new WeakRef(file) };
    const whole = lastFooter.metadata;
    const metadata = { ...whole, num_rows: BigInt(rows), row_groups: [whole.row_groups[group]!] };

    const pages = new Map(
      columns.map(({ name }) => [name, { starts: [0], values: [] as ArrayLike<unknown>[] }]),
    );
    await parquetRead({
      file: buffer,
      metadata,
      columns: [...pages.keys()],
      compressors: await compressorsFor(metadata),
      utf8: false, // or an image's bytes would be read as text
      onChunk({ columnName, columnData, rowEnd }) {
        pages.get(columnName)!.values.push(columnData);
        pages.get(columnName)!.starts.push(rowEnd);
      },
    });
    return columns.map(({ name }): Cells => {
      const { starts, values } = pages.get(name)!;
      if (starts.at(-1) !== rows) throw new Error(`"${name}" has ${starts.at(-1)} rows of ${rows}`);
      return (row) => {
        const page = pieceAt(starts, row);
        return values[page]![row - starts[page]!] ?? null;
      };
    });
  },
};
