// The functions that Python writes on top of ATen, and those whose dtype hangs on JavaScript's one number type.

import { checkInteger } from "../support/validation/arguments.js";
import { allCheckedLater, checkedLater } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { isRecord } from "../support/validation/records.js";
import { operator, publicOperator } from "./dispatch/operator.js";
import { defaultDType } from "./from-js.js";
import { full as atenFull } from "./generated/functions.js";
import { GIVE_DTYPE, warnOfRoundedIntegers } from "./rounding.js";
import { checkTensor, type Tensor } from "./tensor.js";
import type { Args, DType, Factory, Int, Ints, Scalar } from "./types.js";

type TensorOperator = (...args: unknown[]) => Tensor;

const atenWhere = publicOperator<TensorOperator>("where");
const atenNonzero = publicOperator<TensorOperator>("nonzero");
const vectorNorm = publicOperator<TensorOperator>("linalg_vector_norm");
const matrixNorm = publicOperator<TensorOperator>("linalg_matrix_norm");
const atenTensordot = publicOperator<TensorOperator>("tensordot");
const uniqueElements = operator("_unique2");
const uniqueSlices = operator("unique_dim");

/** As in `tensor()`, a number gives float32, a bigint int64 and a boolean bool. */
export function full(size: Ints, fillValue: Scalar, options: Factory = {}): Tensor {
  if (!isRecord(options as unknown)) return atenFull(size, fillValue, options);
  if (!options.dtype && typeof fillValue === "number")
    warnOfRoundedIntegers("full()", [fillValue], GIVE_DTYPE);
  return atenFull(size, fillValue, { ...options, dtype: options.dtype ?? defaultDType([fillValue]) });
}

/** Two numbers give float32. With only a condition, gives the indices where it holds, by dimension. */
export function where(condition: Tensor): Tensor[];
export function where(condition: Tensor, input: Tensor | Scalar, other: Tensor | Scalar): Tensor;
export function where(...args: unknown[]): Tensor | Tensor[] {
  const chosen = atenWhere(...args);
  if (typeof args[1] !== "number" || typeof args[2] !== "number") return chosen;
  warnOfRoundedIntegers("where()", [args[1], args[2]], "Give bigints, which become int64.");
  return chosen.float();
}

export function nonzero(input: Tensor, options?: { asTuple?: false }): Tensor;
export function nonzero(input: Tensor, options: { asTuple: true }): Tensor[];
export function nonzero(input: Tensor, options: { asTuple?: boolean } = {}): Tensor | Tensor[] {
  const { asTuple } = readOptions("nonzero()", options, { asTuple: checkedLater });
  return asTuple ? where(input) : atenNonzero(input);
}

interface NormOptions {
  p?: number | "fro" | "nuc";
  dim?: Int | Ints | null;
  keepdim?: boolean;
  dtype?: DType;
}

const NORM_CHECKS = allCheckedLater("p", "dim", "keepdim", "dtype");

export type NormArgs = Args<NormOptions, ["p", "dim", "keepdim"]>;

/** The 2-norm of all the elements, unless told otherwise. */
export function norm(input: Tensor, ...args: NormArgs): Tensor {
  const positional: unknown[] = [...args];
  const options = (isRecord(positional.at(-1)) ? positional.pop() : {}) as NormOptions;
  readOptions("norm()", options, NORM_CHECKS);
  const [p = options.p ?? "fro", dim = options.dim, keepdim = options.keepdim] = positional;
  const keywords = { dim: dim ?? undefined, keepdim, dtype: options.dtype };
  return p === "nuc" ? matrixNorm(input, p, keywords) : vectorNorm(input, p === "fro" ? 2 : p, keywords);
}

const UNIQUE_CHECKS = allCheckedLater("sorted", "returnInverse", "returnCounts", "dim");

export interface UniqueOptions {
  sorted?: boolean;
  returnInverse?: boolean;
  returnCounts?: boolean;
  dim?: number;
}

export type Unique<Options> = Options extends { returnInverse: true } | { returnCounts: true }
  ? Tensor[]
  : Tensor;

/** The distinct values. With `returnInverse` or `returnCounts`, an array of them and then those. */
export function unique<const Options extends UniqueOptions>(
  input: Tensor,
  options?: Options,
): NoInfer<Unique<Options>> {
  readOptions<UniqueOptions>("unique()", options ?? {}, UNIQUE_CHECKS);
  const find = options?.dim === undefined ? uniqueElements : uniqueSlices;
  const [values, inverse, counts] = find(input, options) as Tensor[];
  const extras = [...(options?.returnInverse ? [inverse] : []), ...(options?.returnCounts ? [counts] : [])];
  return (extras.length > 0 ? [values, ...extras] : values) as Unique<Options>;
}

/** Contracts the last `dims` dimensions of `a` with the first of `b`, or the two lists of dimensions given. */
export function tensordot(a: Tensor, b: Tensor, dims: number | readonly [Ints, Ints] = 2): Tensor {
  if (Array.isArray(dims)) return atenTensordot(a, b, ...(dims as Ints[]));
  checkTensor("a", a);
  checkInteger("dims", dims, 0, a.ndim);
  const from = (first: number) => Array.from({ length: dims }, (_, i) => first + i);
  return atenTensordot(a, b, from(-dims), from(0));
}

interface StftOptions {
  nFft: Int;
  hopLength?: Int | null;
  winLength?: Int | null;
  window?: Tensor | null;
  center?: boolean;
  padMode?: "reflect" | "constant" | "replicate" | "circular";
  normalized?: boolean;
  onesided?: boolean | null;
  returnComplex?: boolean | null;
  alignToWindow?: boolean | null;
}

/** The short-time Fourier transform. ATen's first overload does not centre the frames, as Python's function does. */
export const stft = operator("stft", ({ overload }) => overload === "center") as (
  input: Tensor,
  ...args: Args<StftOptions, ["nFft", "hopLength", "winLength", "window"]>
) => Tensor;
