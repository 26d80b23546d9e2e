// How each type in an operator's schema crosses to the addon and back.

import type { Handle } from "../../native/tensor-api.js";
import { type DType, dtypeOfCode, dtypes } from "../dtype.js";
import { Generator, nativeGenerator } from "../random.js";
import { handleOf, internal, isTensor, Tensor } from "../tensor.js";

/** What an encoder returns for a value that is not of its type. */
export const mismatch = Symbol("mismatch");

export type Encoder = (value: unknown) => unknown;
export type Decoder = (value: unknown) => unknown;

export const layouts = ["strided", "sparse_coo", "sparse_csr"] as const;
export const memoryFormats = [
  "contiguous_format",
  "preserve_format",
  "channels_last",
  "channels_last_3d",
] as const;

function enumEncoder(names: readonly unknown[]): Encoder {
  return (value) => (names.includes(value) ? names.indexOf(value) : mismatch);
}

const encodeInteger: Encoder = (value) =>
  Number.isSafeInteger(value) || typeof value === "bigint" ? value : mismatch;

const encoders: Record<string, Encoder> = {
  Tensor: (value) => (isTensor(value) ? handleOf(value) : mismatch),
  int: encodeInteger,
  SymInt: encodeInteger,
  float: (value) => (typeof value === "number" ? value : mismatch),
  bool: (value) => (typeof value === "boolean" ? value : mismatch),
  Scalar: (value) =>
    typeof value === "number" || typeof value === "bigint" || typeof value === "boolean" ? value : mismatch,
  str: (value) => (typeof value === "string" ? value : mismatch),
  Device: (value) => (typeof value === "string" && !Object.hasOwn(dtypes, value) ? value : mismatch),
  ScalarType: (value) =>
    typeof value === "string" && Object.hasOwn(dtypes, value) ? dtypes[value as DType].code : mismatch,
  Layout: enumEncoder(layouts),
  MemoryFormat: enumEncoder(memoryFormats),
  Generator: (value) => (value instanceof Generator ? nativeGenerator(value) : mismatch),
};

function listEncoder(encodeItem: Encoder, length: number): Encoder {
  return (value) => {
    if (Array.isArray(value)) {
      const items: unknown[] = [];
      for (const item of value) items.push(encodeItem(item));
      return items.includes(mismatch) ? mismatch : items;
    }
    const item = length > 0 ? encodeItem(value) : mismatch;
    return item === mismatch ? mismatch : Array.from({ length }, () => item);
  };
}

/** `length` is the 2 of `int[2]`. A type that JavaScript cannot give, such as a Storage, matches nothing. */
export function encoderFor(type: string, length = 0): Encoder {
  if (type.endsWith("?")) {
    const encode = encoderFor(type.slice(0, -1), length);
    return (value) => (value === null ? null : encode(value));
  }
  if (type.endsWith("[]")) return listEncoder(encoderFor(type.slice(0, -2)), length);
  return encoders[type] ?? (() => mismatch);
}

export function decoderFor(type: string): Decoder {
  if (type.endsWith("?")) {
    const decode = decoderFor(type.slice(0, -1));
    return (value) => (value === null ? null : decode(value));
  }
  if (type.endsWith("[]")) {
    const decode = decoderFor(type.slice(0, -2));
    return (values) => (values as unknown[]).map(decode);
  }
  if (type === "Tensor") return (handle) => (handle === null ? null : new Tensor(internal, handle as Handle));
  if (type === "ScalarType") return (code) => dtypeOfCode(code as number);
  return (value) => value;
}
