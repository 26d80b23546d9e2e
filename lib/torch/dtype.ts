import { checkOneOf, invalidArgument } from "../support/validation/arguments.js";

/** `code` is c10's ScalarType. `array` is what `toTypedArray()` gives: JavaScript's nearest type. */
export const dtypes = {
  bool: { code: 11, bytes: 1, array: Uint8Array },
  uint8: { code: 0, bytes: 1, array: Uint8Array },
  uint16: { code: 27, bytes: 2, array: Uint16Array },
  uint32: { code: 28, bytes: 4, array: Uint32Array },
  uint64: { code: 29, bytes: 8, array: BigUint64Array },
  int8: { code: 1, bytes: 1, array: Int8Array },
  int16: { code: 2, bytes: 2, array: Int16Array },
  int32: { code: 3, bytes: 4, array: Int32Array },
  int64: { code: 4, bytes: 8, array: BigInt64Array },
  float8_e5m2: { code: 23, bytes: 1, array: Float32Array },
  float8_e4m3fn: { code: 24, bytes: 1, array: Float32Array },
  float16: { code: 5, bytes: 2, array: Float32Array },
  bfloat16: { code: 15, bytes: 2, array: Float32Array },
  float32: { code: 6, bytes: 4, array: Float32Array },
  float64: { code: 7, bytes: 8, array: Float64Array },
  complex64: { code: 9, bytes: 8, array: Float32Array },
  complex128: { code: 10, bytes: 16, array: Float64Array },
} as const;

export type DType = keyof typeof dtypes;
export type Device = "cpu" | "cuda" | `cuda:${number}` | (string & {});
export type TypedArray = NodeJS.TypedArray;

const names = Object.keys(dtypes) as DType[];
const namesByCode = new Map<number, DType>(names.map((name) => [dtypes[name].code, name]));

export function checkDType(parameter: string, value: unknown): asserts value is DType {
  checkOneOf(parameter, value, names);
}

/** libtorch keeps a device's index in 8 bits. */
export function isDevice(value: unknown): value is Device {
  return typeof value === "string" && /^(cpu|cuda)(:(0|[1-9]\d?))?$/.test(value);
}

export function checkDevice(parameter: string, value: unknown): asserts value is Device {
  if (!isDevice(value)) throw invalidArgument(parameter, '"cpu", "cuda" or one GPU, such as "cuda:0"', value);
}

export function dtypeOfCode(code: number): DType {
  const name = namesByCode.get(code);
  if (name === undefined) throw new TypeError(`libtorch's dtype ${code} has no name in JavaScript.`);
  return name;
}

const namesByArray = new Map<string, DType>([
  ["Uint8Array", "uint8"],
  ["Uint8ClampedArray", "uint8"],
  ["Uint16Array", "uint16"],
  ["Uint32Array", "uint32"],
  ["BigUint64Array", "uint64"],
  ["Int8Array", "int8"],
  ["Int16Array", "int16"],
  ["Int32Array", "int32"],
  ["BigInt64Array", "int64"],
  ["Float16Array", "float16"],
  ["Float32Array", "float32"],
  ["Float64Array", "float64"],
]);

/** The dtype of a typed array from any realm, or undefined for any other value. */
export function dtypeOfArray(value: unknown): DType | undefined {
  return ArrayBuffer.isView(value) ? namesByArray.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
}

export function bytesOfArray(array: TypedArray): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}
