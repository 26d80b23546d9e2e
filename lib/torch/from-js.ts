// torch.tensor(): JavaScript's values into a tensor.

import { checkInteger, invalidArgument } from "../support/validation/arguments.js";
import { checkBoolean, checkedLater } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { tensorFromBytes } from "./bytes.js";
import { bytesOfArray, checkDType, type Device, type DType, dtypeOfArray, type TypedArray } from "./dtype.js";
import { GIVE_DTYPE, warnOfRoundedIntegers } from "./rounding.js";
import { isTensor, type Tensor } from "./tensor.js";
import type { Scalar } from "./types.js";

export type TensorData = Scalar | TypedArray | readonly TensorData[];

export interface TensorOptions {
  /** The shape to give the elements, in row-major order. One size may be -1. */
  shape?: readonly number[];
  dtype?: DType;
  device?: Device;
  requiresGrad?: boolean;
}

/** libtorch's own limit for most operators. */
const mostDimensions = 64;

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || dtypeOfArray(value) !== undefined;
}

/** The shape that the first element at each depth implies, and the dtype of the typed array there, if any. */
function inspectFirstRow(data: unknown): { shape: number[]; dtype?: DType } {
  const shape: number[] = [];
  let dtype: DType | undefined;
  for (let value = data; isList(value); value = value[0]) {
    if (shape.push(value.length) > mostDimensions) {
      throw new RangeError(`The data is nested deeper than a tensor's ${mostDimensions} dimensions.`);
    }
    dtype = dtypeOfArray(value);
  }
  return { shape, dtype };
}

function flatten(data: unknown, shape: number[]): Scalar[] {
  const elements: Scalar[] = [];
  const path: number[] = [];
  const refuse = (expected: string, value: unknown, depth: number) => {
    const indices = path.slice(0, depth).map((index) => `[${index}]`);
    return invalidArgument(`data${indices.join("")}`, expected, value);
  };
  const visit = (value: unknown, depth: number): void => {
    if (depth < shape.length) {
      if (!isList(value) || value.length !== shape[depth]) {
        throw refuse(`an array of length ${shape[depth]}, like the first`, value, depth);
      }
      for (let i = 0; i < value.length; i++) visit(value[(path[depth] = i)], depth + 1);
    } else if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") {
      elements.push(value);
    } else {
      throw refuse(
        `a number, bigint or boolean${isTensor(value) ? " (stack() joins tensors)" : ""}`,
        value,
        depth,
      );
    }
  };
  visit(data, 0);
  return elements;
}

/** Numbers are float32, bigints int64 and booleans bool. A mixture takes the first of those that it has. */
export function defaultDType(elements: readonly Scalar[]): DType {
  if (elements.length === 0 || elements.some((element) => typeof element === "number")) return "float32";
  return elements.some((element) => typeof element === "bigint") ? "int64" : "bool";
}

/** `ofFirstRow` is the dtype of that row, if it is a typed array. The other rows need not be of its kind. */
function dtypeFor(elements: readonly Scalar[], ofFirstRow: DType | undefined): DType {
  const isFraction = (element: Scalar) => typeof element === "number" && !Number.isInteger(element);
  const fits = ofFirstRow && !(ofFirstRow.includes("int") && elements.some(isFraction));
  const dtype = fits ? ofFirstRow : defaultDType(elements);
  if (dtype === "float32") warnOfRoundedIntegers("tensor()", elements, GIVE_DTYPE);
  return dtype;
}

function packIntegers(elements: Scalar[], dtype: DType): TypedArray {
  const bits = Number(dtype.replace(/\D+/, ""));
  const signed = dtype.startsWith("int");
  const packed = new (signed ? BigInt64Array : BigUint64Array)(elements.length);
  const limit = 2 ** (signed ? bits - 1 : bits);
  for (let i = 0; i < elements.length; i++) {
    const element = elements[i]!;
    const whole = typeof element === "bigint" ? element : Math.trunc(Number(element));
    if (!(whole >= (signed ? -limit : 0) && whole < limit)) {
      throw invalidArgument("each element", `within the range of ${dtype}`, element, RangeError);
    }
    packed[i] = BigInt(whole);
  }
  return packed;
}

/** The elements in a typed array that holds every value of `dtype` exactly. */
function pack(elements: Scalar[], dtype: DType): TypedArray {
  if (dtype.includes("int")) return packIntegers(elements, dtype);
  const packed = new (dtype === "float32" ? Float32Array : Float64Array)(elements.length);
  for (let i = 0; i < elements.length; i++) packed[i] = Number(elements[i]);
  return packed;
}

function fromTypedArray(array: TypedArray, shape: readonly number[]): Tensor {
  return tensorFromBytes(bytesOfArray(array), dtypeOfArray(array)!, shape);
}

function fitShape(shape: readonly number[], count: number): number[] {
  if (!Array.isArray(shape)) throw invalidArgument("shape", "an array of sizes", shape);
  for (const size of shape) checkInteger("each size in shape", size, -1);
  const known = shape.reduce<number>((product, size) => product * Math.abs(size), 1);
  const sizes = shape.map((size, i) => (size === -1 && i === shape.indexOf(-1) ? count / known : size));
  if (sizes.every((size) => Number.isInteger(size) && size >= 0) && (shape.includes(-1) || known === count)) {
    return sizes;
  }
  throw invalidArgument("shape", `one that holds ${count} elements`, shape, RangeError);
}

const TENSOR_CHECKS = {
  shape: checkedLater,
  dtype: checkDType,
  device: checkedLater,
  requiresGrad: checkBoolean,
};

/**
 * Copies JavaScript's values into a new tensor. Numbers give float32, bigints int64 and booleans bool. A typed array
 * keeps its own type.
 *
 * @param data A single value, nested arrays, or a typed array.
 * @param options Another shape, dtype or device, and whether the tensor needs a gradient.
 *
 * @example
 * torch.tensor([[1, 2], [3, 4]], { requiresGrad: true });
 * torch.tensor([0n, 1n]);
 * torch.tensor(new Uint8Array(784), { shape: [28, 28] });
 */
export function tensor(data: TensorData, options: TensorOptions = {}): Tensor {
  const { device, requiresGrad = false } = readOptions("tensor()", options, TENSOR_CHECKS);

  const found = inspectFirstRow(data);
  const elements = dtypeOfArray(data) ? (data as TypedArray) : flatten(data, found.shape);
  const dtype = options.dtype ?? (Array.isArray(elements) ? dtypeFor(elements, found.dtype) : found.dtype!);
  const array = Array.isArray(elements) ? pack(elements, dtype) : elements;
  let made = fromTypedArray(
    array,
    options.shape === undefined ? found.shape : fitShape(options.shape, array.length),
  );
  if (dtypeOfArray(array) !== dtype || device !== undefined) made = made.to({ dtype, device });
  if (requiresGrad) made.requiresGrad = true;
  return made;
}
