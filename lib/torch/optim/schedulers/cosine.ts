import { count, integer, readSettings, real, type Trailing, type Values } from "../../settings.js";
import type { Optimizer } from "../optimizer.js";
import { LRScheduler } from "./scheduler.js";

const etaMin = real(0, 0);

/** Falls from 1 to 0 as `progress` goes from 0 to 1. */
export function halfCosine(progress: number): number {
  return (1 + Math.cos(Math.PI * progress)) / 2;
}

const annealing = { tMax: count, etaMin };

export class CosineAnnealingLR extends LRScheduler<Values<typeof annealing>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof annealing, ["tMax", "etaMin"]>) {
    super(optimizer, readSettings("CosineAnnealingLR", annealing, args));
  }

  /** Scales the present rate, so that it can act beside another scheduler. */
  protected getLr(): number[] {
    const {
      lastEpoch: epoch,
      options: { tMax, etaMin },
    } = this;
    if (epoch === 0) return this.rates;
    const [before, now] = [halfCosine((epoch - 1) / tMax), halfCosine(epoch / tMax)];
    const leavingTrough = (epoch - 1) % (2 * tMax) === tMax;
    return this.rates.map((rate, group) =>
      leavingTrough
        ? rate + (this.baseLrs[group]! - etaMin) * now
        : etaMin + ((rate - etaMin) * now) / before,
    );
  }
}

const restarts = { t0: count, tMult: integer(1, 1), etaMin };

export class CosineAnnealingWarmRestarts extends LRScheduler<Values<typeof restarts>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof restarts, ["t0", "tMult", "etaMin"]>) {
    super(optimizer, readSettings("CosineAnnealingWarmRestarts", restarts, args));
  }

  protected getLr(): number[] {
    const { t0, tMult, etaMin } = this.options;
    let [period, elapsed] = [t0, tMult === 1 ? this.lastEpoch % t0 : this.lastEpoch];
    for (; elapsed >= period; period *= tMult) elapsed -= period;
    return this.baseLrs.map((rate) => etaMin + (rate - etaMin) * halfCosine(elapsed / period));
  }
}
