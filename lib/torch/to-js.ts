// A tensor's elements as JavaScript's values. All of these copy.

import { bytesOfTensor } from "./bytes.js";
import { operator } from "./dispatch/operator.js";
import { dtypeOfArray, dtypes, type TypedArray } from "./dtype.js";
import type { Tensor } from "./tensor.js";

export type NestedArray = number | boolean | NestedArray[];

/** V8 ends the process, rather than throw, when an array outgrows its heap. */
const mostArrayElements = 2 ** 26;

const scalarOf = operator("item");

function toSafeNumber(value: bigint): number {
  const number = Number(value);
  if (Number.isSafeInteger(number)) return number;
  throw new RangeError(`${value} is beyond JavaScript's safe integers. Read it with toTypedArray().`);
}

export function item(tensor: Tensor): number | boolean {
  const value = scalarOf(tensor) as number | bigint | boolean;
  return typeof value === "bigint" ? toSafeNumber(value) : value;
}

export function toTypedArray(tensor: Tensor): TypedArray {
  const { array, bytes } = dtypes[tensor.dtype];
  const widened = bytes < array.BYTES_PER_ELEMENT ? tensor.detach().to(dtypeOfArray(new array())!) : tensor;
  return new array(bytesOfTensor(widened).buffer);
}

export function toArray(tensor: Tensor): NestedArray {
  const { shape, dtype } = tensor;
  if (dtype.startsWith("complex")) {
    throw new TypeError("JavaScript has no complex numbers. Read torch.viewAsReal(tensor) instead.");
  }
  if (shape.reduce((count, size) => count * Math.max(size, 1), 1) > mostArrayElements) {
    throw new RangeError(`toArray() makes at most ${mostArrayElements} elements. Use toTypedArray().`);
  }
  const elements = toTypedArray(tensor);
  let next = 0;
  const build = (depth: number): NestedArray => {
    if (depth < shape.length) return Array.from({ length: shape[depth]! }, () => build(depth + 1));
    const element = elements[next++]!;
    if (dtype === "bool") return element !== 0;
    return typeof element === "bigint" ? toSafeNumber(element) : element;
  };
  return build(0);
}
