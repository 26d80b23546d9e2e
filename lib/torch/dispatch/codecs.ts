// How each type in an operator's schema crosses to the addon and back.

import type { Handle } from "../../addon/tensor-api.js";
import { dtypeOfCode, dtypes, isDevice } from "../dtype.js";
import { isGenerator, nativeGenerator } from "../random.js";
import { handleOf, internal, isTensor, Tensor } from "../tensor.js";
import { argumentBuffer, Tag } from "./argument-buffer.js";

/** Puts a value in the argument buffer, or returns false if it is not of the type. */
export type Encoder = (value: unknown) => boolean;
export type Decoder = (value: unknown) => unknown;

export const memoryFormats = [
  "contiguous_format",
  "preserve_format",
  "channels_last",
  "channels_last_3d",
] as const;
const layouts = ["strided", "sparse_coo", "sparse_csr", "_mkldnn", "sparse_csc", "sparse_bsr", "sparse_bsc"];

function enumEncoder(entries: (readonly [string, number])[]): Encoder {
  const codes = new Map<unknown, number>(entries);
  return (value) => codes.has(value) && argumentBuffer.put(Tag.int, codes.get(value)!);
}

const encodeTensor: Encoder = (value) => isTensor(value) && argumentBuffer.put(Tag.tensor, handleOf(value));
const encodeBoolean: Encoder = (value) =>
  typeof value === "boolean" && argumentBuffer.put(Tag.bool, value ? 1 : 0);

const encodeInteger: Encoder = (value) =>
  Number.isSafeInteger(value)
    ? argumentBuffer.put(Tag.int, value as number)
    : typeof value === "bigint" && argumentBuffer.putExtra(value);

/** JavaScript has one kind of number. A whole one counts as Python's int, so `indices.add(1)` stays integral. */
const encodeScalar: Encoder = (value) =>
  encodeInteger(value) ||
  (typeof value === "number" ? argumentBuffer.put(Tag.double, value) : encodeBoolean(value));

const encoders: Record<string, Encoder> = {
  Tensor: encodeTensor,
  Operand: (value) => encodeTensor(value) || (argumentBuffer.put(Tag.operand, 0) && encodeScalar(value)),
  int: encodeInteger,
  SymInt: encodeInteger,
  float: (value) => typeof value === "number" && argumentBuffer.put(Tag.double, value),
  bool: encodeBoolean,
  Scalar: encodeScalar,
  str: (value) => typeof value === "string" && argumentBuffer.putExtra(value),
  Device: (value) => isDevice(value) && argumentBuffer.putExtra(value),
  ScalarType: enumEncoder(Object.entries(dtypes).map(([name, { code }]) => [name, code])),
  Layout: enumEncoder(layouts.map((name, code) => [name, code])),
  MemoryFormat: enumEncoder(memoryFormats.map((name, code) => [name, code])),
  Generator: (value) => isGenerator(value) && argumentBuffer.putExtra(nativeGenerator(value)),
};

/** Puts `items[from]` up to `items[to]` in the argument buffer as a list. */
export function encodeRange(encodeItem: Encoder, items: unknown[], from: number, to: number): boolean {
  argumentBuffer.put(Tag.list, to - from);
  for (let i = from; i < to; i++) if (!encodeItem(items[i])) return false;
  return true;
}

function listEncoder(encodeItem: Encoder, length: number): Encoder {
  return (value) => {
    if (Array.isArray(value)) return encodeRange(encodeItem, value, 0, value.length);
    argumentBuffer.put(Tag.list, length);
    for (let i = 0; i < length; i++) if (!encodeItem(value)) return false;
    return length > 0;
  };
}

/** `length` is the 2 of `int[2]`. A type that JavaScript cannot give, such as a Storage, matches nothing. */
export function encoderFor(type: string, length = 0): Encoder {
  if (type.endsWith("?")) {
    const encode = encoderFor(type.slice(0, -1), length);
    return (value) => (value === null ? argumentBuffer.put(Tag.none, 0) : encode(value));
  }
  if (type.endsWith("[]")) return listEncoder(encoderFor(type.slice(0, -2)), length);
  return encoders[type] ?? (() => false);
}

const decodeTensor: Decoder = (handle) => (handle === null ? null : new Tensor(internal, handle as Handle));

export function decoderFor(type: string): Decoder {
  if (type.endsWith("?")) {
    const decode = decoderFor(type.slice(0, -1));
    return (value) => (value === null ? null : decode(value));
  }
  if (type.endsWith("[]")) {
    const decode = decoderFor(type.slice(0, -2));
    return (values) => (values as unknown[]).map(decode);
  }
  if (type === "Tensor") return decodeTensor;
  if (type === "ScalarType") return (code) => dtypeOfCode(code as number);
  return (value) => value;
}

/** Like Python's named tuples: both `[values, indices]` and `{ values, indices }` take it apart. */
export function withNames(tuple: unknown[], names: string[]): unknown[] {
  for (const [i, name] of names.entries()) {
    if (name !== "" && name !== "length") Object.defineProperty(tuple, name, { value: tuple[i] });
  }
  return tuple;
}
