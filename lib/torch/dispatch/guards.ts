// Checks that libtorch's kernels lack: without them, these calls end the process or never return.
// test/torch/fuzz/ looks for more.

import { invalidArgument } from "../../support/validation/arguments.js";
import type { DType } from "../dtype.js";
import { isTensor, type Tensor } from "../tensor.js";
import type { Scalar } from "../types.js";
import { bind, type Guard } from "./bind.js";
import type { Keywords } from "./overload.js";
import { signaturesOf } from "./signature.js";

type Operand = Tensor | Scalar;

const resultType = bind("result_type", signaturesOf) as (a: Operand, b: Operand) => DType;
const scalarTensor = bind("scalar_tensor", signaturesOf) as (
  value: Scalar,
  options: { dtype: DType },
) => Tensor;

/** The integers whose negatives do not fit. A processor traps on dividing one by -1. */
const smallest: Partial<Record<DType, bigint>> = { int32: -(2n ** 31n), int64: -(2n ** 63n) };

/** Refuses the call if `traps` holds anywhere, given the operands in the type that the kernel works in. */
function refuseTrap(args: Keywords, traps: (a: Tensor, b: Tensor, min: bigint) => Tensor): void {
  const operands = [args.input, args.other] as [Operand, Operand];
  const dtype = resultType(...operands);
  const min = smallest[dtype];
  if (min === undefined || operands.some((operand) => isTensor(operand) && operand.isCuda)) return;
  const [a, b] = operands.map((it) => (isTensor(it) ? it : scalarTensor(it, { dtype: "int64" })).to(dtype));
  if (traps(a!, b!, min).any().item()) throw new RangeError(`Dividing ${min} overflows ${dtype}.`);
}

function division(args: Keywords): void {
  if (args.roundingMode === "trunc") refuseTrap(args, (a, b, min) => a.eq(min).logicalAnd(b.eq(-1)));
}

function gcdOrLcm(args: Keywords): void {
  refuseTrap(args, (a, b, min) => a.eq(min).logicalOr(b.eq(min)));
}

function matrixPower({ n }: Keywords): void {
  if (n === smallest.int64) throw invalidArgument("n", "above -(2 ** 63)", n, RangeError);
}

function finiteMatrix({ input }: Keywords): void {
  if (!(input as Tensor).isfinite().all().item())
    throw new RangeError("The matrix holds NaN or an infinity.");
}

function countableRepeats({ repeats }: Keywords): void {
  if (isTensor(repeats) && repeats.isCuda) return;
  const total = isTensor(repeats) ? repeats.double().abs().sum().item() : Number(repeats);
  if (total > 2 ** 40) throw invalidArgument("repeats", "at most 2 ** 40 in all", repeats, RangeError);
}

function drawableBounds({ input, dtype, from, to, low, high }: Keywords): void {
  const bounds = [from, to, low, high].map((bound) => (isTensor(bound) ? bound.double().item() : bound));
  const beyond = bounds.find((bound) => Math.abs(Number(bound)) > 2 ** 62);
  if (beyond === undefined) return;
  const drawn = (dtype as DType | undefined) ?? (isTensor(input) ? input.dtype : "int64");
  if (/float|complex/.test(drawn)) {
    throw invalidArgument("the bounds of random floats", "within ±(2 ** 62)", beyond, RangeError);
  }
}

export const guards: Partial<Record<string, Guard>> = {
  div: division,
  div_: division,
  gcd: gcdOrLcm,
  gcd_: gcdOrLcm,
  lcm: gcdOrLcm,
  lcm_: gcdOrLcm,
  linalg_eigvals: finiteMatrix,
  linalg_matrix_power: matrixPower,
  matrix_power: matrixPower,
  randint: drawableBounds,
  randint_like: drawableBounds,
  random_: drawableBounds,
  repeat_interleave: countableRepeats,
};
