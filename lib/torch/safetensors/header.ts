// A safetensors file is the header's length in 8 bytes, the header as JSON, and then the tensors' bytes.

import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import type { DType } from "../dtype.js";
import { byteCount, FormatError, isSizes } from "../files/input.js";

export const prefixBytes = 8;
/** The reference implementation's limit. */
export const mostHeaderBytes = 100_000_000;
export const metadataKey = "__metadata__";

export type Metadata = Record<string, string>;

export interface TensorInfo {
  name: string;
  dtype: DType;
  shape: number[];
  /** Byte offsets, counted from the end of the header. */
  begin: number;
  end: number;
}

export interface Header {
  entries: TensorInfo[];
  metadata: Metadata;
}

export const formatNames: Partial<Record<DType, string>> = {
  bool: "BOOL",
  uint8: "U8",
  uint16: "U16",
  uint32: "U32",
  uint64: "U64",
  int8: "I8",
  int16: "I16",
  int32: "I32",
  int64: "I64",
  float8_e5m2: "F8_E5M2",
  float8_e4m3fn: "F8_E4M3",
  float16: "F16",
  bfloat16: "BF16",
  float32: "F32",
  float64: "F64",
  complex64: "C64",
};
const dtypesByName = new Map<unknown, DType>(
  Object.entries(formatNames).map(([dtype, name]) => [name, dtype as DType]),
);

export function isMetadata(value: unknown): value is Metadata {
  return isRecord(value) && Object.values(value).every((text) => typeof text === "string");
}

function readEntry(name: string, fields: unknown): TensorInfo {
  const refuse = (problem: string) => new FormatError(`tensor ${describe(name)} ${problem}`);
  if (!isRecord(fields)) throw refuse(`is described as ${describe(fields)}`);
  const { shape, data_offsets: offsets } = fields;
  const dtype = dtypesByName.get(fields.dtype);
  if (!dtype) throw refuse(`has the unsupported dtype ${describe(fields.dtype)}`);
  if (!isSizes(shape)) throw refuse(`has the shape ${describe(shape)}`);
  if (!isSizes(offsets) || offsets.length !== 2) throw refuse(`has the offsets ${describe(offsets)}`);
  const [begin, end] = offsets as [number, number];
  const needed = byteCount(dtype, shape);
  if (end - begin !== needed) {
    throw refuse(`has ${end - begin} bytes, but ${dtype}[${shape.join(", ")}] takes ${needed}`);
  }
  return { name, dtype, shape, begin, end };
}

/** The tensors must cover the data with no gap or overlap, so together they can claim no more than the file holds. */
function checkCoverage(entries: TensorInfo[], dataBytes: number): void {
  let covered = 0;
  for (const { name, begin, end } of entries.toSorted((a, b) => a.begin - b.begin || a.end - b.end)) {
    if (end > dataBytes) {
      throw new FormatError(
        `it is cut short: tensor ${describe(name)} ends ${end - dataBytes} bytes past its end`,
      );
    }
    if (begin !== covered) {
      throw new FormatError(
        `tensor ${describe(name)} ${begin < covered ? "overlaps another" : "follows a gap"}`,
      );
    }
    covered = end;
  }
  if (covered < dataBytes) throw new FormatError(`its last ${dataBytes - covered} bytes belong to no tensor`);
}

export function parseHeader(bytes: Uint8Array, dataBytes: number): Header {
  let parsed: unknown;
  try {
    parsed = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new FormatError("its header is not JSON");
  }
  if (!isRecord(parsed)) throw new FormatError("its header is not a JSON object");
  const metadata = parsed[metadataKey] ?? {};
  if (!isMetadata(metadata)) throw new FormatError("its metadata is not an object of strings");
  const entries = Object.entries(parsed)
    .filter(([name]) => name !== metadataKey)
    .map(([name, fields]) => readEntry(name, fields));
  checkCoverage(entries, dataBytes);
  return { entries, metadata };
}

/** All that comes before the data, padded so that the data is aligned when the file is mapped. */
export function serializeHeader({ entries, metadata }: Header): Buffer {
  const json = JSON.stringify(
    Object.fromEntries([
      ...(Object.keys(metadata).length > 0 ? [[metadataKey, metadata]] : []),
      ...entries.map(({ name, dtype, shape, begin, end }) => [
        name,
        { dtype: formatNames[dtype], shape, data_offsets: [begin, end] },
      ]),
    ]),
  );
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  if (length > mostHeaderBytes) {
    throw new RangeError(
      `The names and metadata take ${length} bytes, and safetensors allows ${mostHeaderBytes}.`,
    );
  }
  const bytes = Buffer.alloc(prefixBytes + length, " ");
  bytes.writeBigUInt64LE(BigInt(length));
  bytes.write(json, prefixBytes);
  return bytes;
}
