// libtorch's operators on lists of tensors: one call for a whole group of parameters.

import { operator } from "../dispatch/operator.js";
import type { Tensor } from "../tensor.js";

type Operand = Tensor[] | number | number[] | { alpha: number };

const inPlace = (name: string) =>
  operator(`_foreach_${name}_`) as (self: Tensor[], ...args: Operand[]) => void;
const copying = (name: string) =>
  operator(`_foreach_${name}`) as (self: Tensor[], ...args: Operand[]) => Tensor[];

export const foreach = {
  abs: copying("abs"),
  add: copying("add"),
  addcmul: copying("addcmul"),
  neg: copying("neg"),
  sqrt: copying("sqrt"),
  add_: inPlace("add"),
  addcdiv_: inPlace("addcdiv"),
  addcmul_: inPlace("addcmul"),
  div_: inPlace("div"),
  lerp_: inPlace("lerp"),
  maximum_: inPlace("maximum"),
  mul_: inPlace("mul"),
  sqrt_: inPlace("sqrt"),
};

/** The direction to descend: the gradients, reversed to maximize, plus the decay of the weights. */
export function descent(
  params: Tensor[],
  grads: Tensor[],
  { maximize, weightDecay }: { maximize: boolean; weightDecay: number },
): Tensor[] {
  const signed = maximize ? foreach.neg(grads) : grads;
  return weightDecay === 0 ? signed : foreach.add(signed, params, { alpha: weightDecay });
}

/** Moves each running mean of squares toward the square of its value. */
export function averageSquares_(means: Tensor[], values: Tensor[], decay: number): void {
  foreach.mul_(means, decay);
  foreach.addcmul_(means, values, values, 1 - decay);
}
