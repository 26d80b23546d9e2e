import { bytesOfTensor, tensorFromBytes } from "#lib/torch/bytes.js";
import { dtypes } from "#lib/torch/dtype.js";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";

export const anyTensorOf = (names: string[]) =>
  fc.tuple(fc.constantFrom(...names), fc.array(fc.nat(3), { maxLength: 3 })).chain(([dtype, shape]) => {
    const length = shape.reduce((count, size) => count * size, dtypes[dtype].bytes);
    const bytes = fc.uint8Array({ minLength: length, maxLength: length, max: dtype === "bool" ? 1 : 255 });
    return bytes.map((data) => tensorFromBytes(data, dtype as torch.DType, shape));
  });

export const anyText = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.constantFrom("__proto__", "constructor", "0"),
);

/** A value in a form that `toEqual` compares bit for bit, and in order. */
export function contentsOf(value) {
  if (torch.isTensor(value)) return [value.constructor.name, value.dtype, value.shape, bytesOfTensor(value)];
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  if (Array.isArray(value)) return value.map(contentsOf);
  const isCollection = value instanceof Map || value instanceof Set;
  return { isCollection, entries: (isCollection ? [...value] : Object.entries(value)).map(contentsOf) };
}

export function npyOf(header: string, data: Uint8Array = new Uint8Array()): Buffer {
  const text = `${header.padEnd(117)}\n`;
  return Buffer.concat([
    Buffer.from(`\x93NUMPY\x01\0${String.fromCharCode(text.length)}\0${text}`, "latin1"),
    data,
  ]);
}
