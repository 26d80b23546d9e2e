import type { Tensor } from "../../torch/index.js";
import type { Weighting } from "../config/settings.js";

const MAX_SOFTMAX_WEIGHT = 100;

/** Statistics of the elements of all the tensors that have been added. */
export class Moments {
  #count = 0;
  #sum = 0;
  #squares = 0;

  add(values: Tensor): this {
    this.#count += values.numel();
    this.#sum += values.sum().item();
    this.#squares += values.norm().item() ** 2;
    return this;
  }

  get mean(): number {
    return this.#sum / this.#count;
  }

  get rms(): number {
    return Math.sqrt(this.#squares / this.#count);
  }

  get variance(): number {
    return this.rms ** 2 - this.mean ** 2;
  }
}

/** How much a client's update counts. 0 drops the client. */
export function weightOf(
  weighting: Weighting,
  { samples, lossSum, gradients }: { samples: number; lossSum: number; gradients: Moments },
  update: Tensor,
): number {
  if (samples === 0 || !Number.isFinite(lossSum + update.sum().item())) return 0;
  if (weighting.by !== "softmax") return weighting.by === "samples" ? samples : 1;
  const { beta, statistic, ofUpdate } = weighting;
  const score =
    statistic === "loss" ? lossSum / samples : (ofUpdate ? new Moments().add(update) : gradients)[statistic];
  return Math.min(Math.exp(-beta * score), MAX_SOFTMAX_WEIGHT) || 0;
}
