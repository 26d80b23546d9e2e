// Gives Tensor its operators. They cannot be in the class itself, since calling one needs the class.

import { inspect } from "node:util";
import { checkInteger, checkType } from "../support/validation/arguments.js";
import { allCheckedLater } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { type HookHandle, registerHook } from "./autograd/tensor-hooks.js";
import { operator, publicOperator } from "./dispatch/operator.js";
import { camelCase } from "./dispatch/signature.js";
import { checkDType, dtypes, isDevice, type TypedArray } from "./dtype.js";
import { format } from "./format.js";
import type { TensorData } from "./from-js.js";
import { nonzero, norm, type NormArgs, unique, type Unique, type UniqueOptions, where } from "./functions.js";
import "./generated/methods.js"; // keeps the methods' types in this file's declarations
import { methodNames } from "./generated/methods.js";
import { getItem, type Index, setItem } from "./indexing.js";
import { isTensor, Tensor } from "./tensor.js";
import { item, type NestedArray, toArray, toTypedArray } from "./to-js.js";
import type { Device, DType, MemoryFormat, Scalar } from "./types.js";

export interface ToOptions {
  dtype?: DType;
  device?: Device;
  nonBlocking?: boolean;
  copy?: boolean;
  memoryFormat?: MemoryFormat;
}

const to = operator("to", ({ overload }) => overload === "dtype_layout");
const stride = publicOperator<(tensor: Tensor, dim: number) => number>("stride");
const variableData = operator("data");
const view = (name: string) => publicOperator<(tensor: Tensor) => Tensor>(name);
const [reversed, transposed, real, imag] = [view("numpy_T"), view("mT"), view("real"), view("imag")];

const TO_CHECKS = allCheckedLater("dtype", "device", "nonBlocking", "copy", "memoryFormat");

function targetOf(value: unknown): ToOptions {
  if (isTensor(value)) return { dtype: value.dtype, device: value.device };
  if (typeof value !== "string") return readOptions("to()", value as ToOptions, TO_CHECKS);
  if (isDevice(value as unknown)) return { device: value };
  checkDType("the argument of to(), unless it is a device,", value);
  return { dtype: value };
}

/** What Python's Tensor has beside ATen's operators. */
abstract class WrittenMethods {
  /** The only element: a number, or a boolean for bool. Throws beyond the safe integers. */
  item<Value extends number | boolean = number>(this: Tensor): NoInfer<Value> {
    return item(this) as Value;
  }

  /** Calls `hook` with this tensor's gradient in each backward pass. A tensor that it returns takes the gradient's place. */
  registerHook(this: Tensor, hook: (grad: Tensor) => unknown): HookHandle {
    return registerHook(this, hook);
  }

  /** Nested arrays of numbers, or of booleans for bool. Name the nesting if you know it: `<number[][]>`. */
  toArray<Nested extends NestedArray = NestedArray>(this: Tensor): Nested {
    return toArray(this) as Nested;
  }

  /** A flat copy in row-major order. Floats narrower than float32 are widened to it. */
  toTypedArray<Flat extends TypedArray = TypedArray>(this: Tensor): Flat {
    return toTypedArray(this) as Flat;
  }

  /** Takes a dtype, a device, a tensor to match or options, in any mix. Copies only if it must. */
  to(this: Tensor, ...targets: (DType | Device | Tensor | ToOptions)[]): Tensor {
    return to(this, Object.assign({}, ...targets.map(targetOf))) as Tensor;
  }

  size(): number[];
  size(dim: number): number;
  size(this: Tensor, dim?: number): number | number[] {
    const { shape } = this;
    if (dim === undefined) return shape;
    checkInteger("dim", dim, -shape.length, shape.length - 1);
    return shape.at(dim)!;
  }

  stride(): number[];
  stride(dim: number): number;
  stride(this: Tensor, dim?: number): number | number[] {
    return dim === undefined ? this.shape.map((_, each) => stride(this, each)) : stride(this, dim);
  }

  /**
   * Python's `x[…]`.
   *
   * @param indices One for each dimension: a number, a slice as a string, `"..."`, `null` for a new dimension, or a
   *   mask or list of indices.
   *
   * @example
   * x.get(0, "1:", "...", null); // x[0, 1:, ..., None]
   * x.get(x.gt(0)); // x[x > 0]
   */
  get(this: Tensor, ...indices: Index[]): Tensor {
    return getItem(this, indices);
  }

  /**
   * Python's `x[…] = value`.
   *
   * @param indices One index, or an array with one for each dimension, as for `get`. So wrap a list of rows in a
   *   second array.
   * @param value What to write there.
   *
   * @example
   * x.set([0, "1:"], 7); // x[0, 1:] = 7
   * x.set([[0, 2]], 0); // x[[0, 2]] = 0
   */
  set<Self extends Tensor>(this: Self, indices: Index | readonly Index[], value: Tensor | TensorData): Self {
    setItem(this, indices, value);
    return this;
  }

  /** This tensor where `condition` holds, and `other` elsewhere. */
  where(this: Tensor, condition: Tensor, other: Tensor | Scalar): Tensor {
    return where(condition, this, other);
  }

  nonzero(options?: { asTuple?: false }): Tensor;
  nonzero(options: { asTuple: true }): Tensor[];
  nonzero(this: Tensor, options?: object): Tensor | Tensor[] {
    return nonzero(this, options);
  }

  norm(this: Tensor, ...args: NormArgs): Tensor {
    return norm(this, ...args);
  }

  unique<const Options extends UniqueOptions>(this: Tensor, options?: Options): NoInfer<Unique<Options>> {
    return unique(this, options);
  }

  requiresGrad_<Self extends Tensor>(this: Self, requiresGrad = true): Self {
    checkType("requiresGrad", requiresGrad, "boolean");
    this.requiresGrad = requiresGrad;
    return this;
  }

  elementSize(this: Tensor): number {
    return dtypes[this.dtype].bytes;
  }

  /** Yields views along the first dimension. */
  *[Symbol.iterator](this: Tensor): IterableIterator<Tensor> {
    const [length] = this.shape;
    if (length === undefined) throw new TypeError("A tensor with no dimensions has no rows. Use item().");
    for (let i = 0; i < length; i++) yield this.select(0, i);
  }

  toString(this: Tensor): string {
    return format(this);
  }

  /** Without this, `JSON.stringify({ loss })` would write `{}` in place of the value. */
  toJSON(this: Tensor): NestedArray {
    return toArray(this);
  }

  [inspect.custom](this: Tensor): string {
    return isTensor(this) ? format(this) : "Tensor {}";
  }

  /** Without this, `a * b` would be NaN and `loss < best` false, with no word of why. */
  [Symbol.toPrimitive](this: Tensor, hint: string): string {
    if (hint === "string") return format(this);
    throw new TypeError("JavaScript's operators do not work on tensors. Use a.add(b), a.lt(b) or a.item().");
  }
}

const casts = {
  bool: "bool",
  byte: "uint8",
  char: "int8",
  short: "int16",
  int: "int32",
  long: "int64",
  half: "float16",
  bfloat16: "bfloat16",
  float: "float32",
  double: "float64",
  cpu: "cpu",
  cuda: "cuda",
} as const;

const getters = {
  ndim: (tensor: Tensor) => tensor.dim(),
  isCuda: (tensor: Tensor) => tensor.device.startsWith("cuda"),
  data: (tensor: Tensor) => variableData(tensor) as Tensor,
  T: reversed,
  mT: transposed,
  real,
  imag,
};

type Casts = Record<keyof typeof casts, () => Tensor>;

declare module "./tensor.js" {
  // The class has [Symbol.dispose] itself, but an incremental build of tsc can lose it in merging these declarations.
  interface Tensor extends WrittenMethods, Casts, Disposable {
    readonly ndim: number;
    readonly isCuda: boolean;
    /** The same memory, unseen by autograd. To replace the values, call `data.copy_(values)`. */
    readonly data: Tensor;
    /** A view with the dimensions reversed. */
    readonly T: Tensor;
    /** A view with the last two dimensions swapped. */
    readonly mT: Tensor;
    readonly real: Tensor;
    readonly imag: Tensor;
  }
}

function defineMethod(name: string, value: (this: Tensor, ...args: unknown[]) => unknown): void {
  Object.defineProperty(Tensor.prototype, name, { value, writable: true, configurable: true });
}

for (const name of methodNames) {
  const call = publicOperator(name);
  defineMethod(camelCase(name), function (...args) {
    return call(this, ...args);
  });
}
for (const [name, target] of Object.entries(casts)) {
  defineMethod(name, function () {
    return this.to(target);
  });
}
for (const [name, get] of Object.entries(getters)) {
  Object.defineProperty(Tensor.prototype, name, {
    get(this: Tensor) {
      return get(this);
    },
    set() {
      throw new TypeError(`A tensor's ${name} is read-only. To replace its values, call data.copy_(values).`);
    },
  });
}
const { constructor: _, ...written } = Object.getOwnPropertyDescriptors(WrittenMethods.prototype);
Object.defineProperties(Tensor.prototype, written);
