import { operator } from "../../dispatch/operator.js";
import { stack, zeros } from "../../generated/functions.js";
import { vectorNorm } from "../../generated/linalg.js";
import { flag, readSettings, real, required, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { withGradients } from "../gradients.js";
import { shards } from "../shards.js";
import { listOf } from "./vectors.js";

const normsOf = operator("_foreach_norm");

const byNorm = { maxNorm: required(real(0, 0)), normType: real(2), errorIfNonfinite: flag(false) };

/** Norms whose own norm is that of all the gradients, with the other ranks' shares of those that are sharded. */
function wholeNorms(grads: Tensor[], owners: Tensor[], normType: number): Tensor[] {
  const { device, dtype } = grads[0]!;
  const groupOf = (index: number) => shards.get(owners[index]!)?.group;
  return [...new Set(grads.map((_, index) => groupOf(index)))].flatMap((group) => {
    const own = grads.filter((grad, index) => groupOf(index) === group && (!group || grad.numel() > 0));
    const norms = own.length > 0 ? (normsOf(own, normType) as Tensor[]).map((norm) => norm.to(device)) : [];
    if (!group) return norms;
    const norm = norms.length > 0 ? vectorNorm(stack(norms), normType) : zeros([], { device, dtype });
    // Every rank gets each rank's norm, which suits any normType, and keeps a NaN that a maximum might drop.
    const all = zeros([group.worldSize], { device, dtype: "float64" });
    all.select(0, group.rank).copy_(norm);
    group.allReduceSync(all);
    return [vectorNorm(all, normType).to(dtype)];
  });
}

/** Scales the gradients so that, as one vector, their norm is at most `maxNorm`. Returns the norm they had. */
export function clipGradNorm_(
  parameters: Tensor | Iterable<Tensor>,
  ...args: Trailing<typeof byNorm, ["maxNorm", "normType"]>
): Tensor {
  const { maxNorm, normType, errorIfNonfinite } = readSettings("clipGradNorm_()", byNorm, args);
  return withGradients(listOf(parameters), (grads, owners) => {
    if (grads.length === 0) return zeros([]);
    const total = vectorNorm(stack(wholeNorms(grads, owners, normType)), normType);
    if (errorIfNonfinite && !Number.isFinite(total.item())) {
      throw new RangeError(`The gradients' norm is ${total.item()}, so they cannot be clipped.`);
    }
    // A tensor, not a number: reading it would make a GPU wait.
    const scale = total.add(1e-6).reciprocal().mul(maxNorm).clampMax(1);
    for (const grad of grads) grad.mul_(scale.to(grad.device));
    return total;
  });
}

const byValue = { clipValue: required(real(0, 0)) };

/** Keeps each element of each gradient within ±`clipValue`. */
export function clipGradValue_(
  parameters: Tensor | Iterable<Tensor>,
  ...args: Trailing<typeof byValue, ["clipValue"]>
): void {
  const { clipValue } = readSettings("clipGradValue_()", byValue, args);
  withGradients(listOf(parameters), (grads) => {
    for (const grad of grads) grad.clamp_(-clipValue, clipValue);
  });
}
