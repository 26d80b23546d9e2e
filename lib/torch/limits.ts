import { checkOneOf } from "../support/validation/arguments.js";
import type { DType } from "./dtype.js";

/** `fraction` is the bits after the point, and `smallest` the exponent of the smallest normal number. */
const floats = {
  float8_e5m2: { bits: 8, fraction: 2, smallest: -14, max: 57344 },
  float8_e4m3fn: { bits: 8, fraction: 3, smallest: -6, max: 448 },
  float16: { bits: 16, fraction: 10, smallest: -14, max: 65504 },
  bfloat16: { bits: 16, fraction: 7, smallest: -126, max: (2 - 2 ** -7) * 2 ** 127 },
  float32: { bits: 32, fraction: 23, smallest: -126, max: (2 - 2 ** -23) * 2 ** 127 },
  float64: { bits: 64, fraction: 52, smallest: -1022, max: Number.MAX_VALUE },
};
const integers = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"];

export function finfo(dtype: DType = "float32"): Record<"bits" | "eps" | "max" | "min" | "tiny", number> {
  checkOneOf("dtype", dtype, Object.keys(floats));
  const { bits, fraction, smallest, max } = floats[dtype as keyof typeof floats];
  return { bits, eps: 2 ** -fraction, max, min: -max, tiny: 2 ** smallest };
}

/** The limits are bigints, since those of 64 bits are beyond a number. */
export function iinfo(dtype: DType): { bits: number; max: bigint; min: bigint } {
  checkOneOf("dtype", dtype, integers);
  const bits = Number(dtype.replace(/\D+/, ""));
  const min = dtype.startsWith("u") ? 0n : -(2n ** BigInt(bits - 1));
  return { bits, max: min + 2n ** BigInt(bits) - 1n, min };
}
