// Schedulers that multiply the present rate, so that several can act on one optimizer.

import { count, integer, readSettings, real, required, type Trailing, type Values } from "../../settings.js";
import type { Optimizer } from "../optimizer.js";
import { LRScheduler, milestones } from "./scheduler.js";

abstract class Scaling<Options extends object> extends LRScheduler<Options> {
  /** What to multiply the rate by on reaching `epoch`. */
  protected abstract factorAt(epoch: number): number;

  protected getLr(): number[] {
    return this.rates.map((rate) => rate * this.factorAt(this.lastEpoch));
  }
}

const gamma = real(0.1, 0);
const totalIters = integer(5, 1);

const stepped = { stepSize: count, gamma };

export class StepLR extends Scaling<Values<typeof stepped>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof stepped, ["stepSize", "gamma"]>) {
    super(optimizer, readSettings("StepLR", stepped, args));
  }

  protected factorAt(epoch: number): number {
    return epoch > 0 && epoch % this.options.stepSize === 0 ? this.options.gamma : 1;
  }
}

const multiStep = { milestones, gamma };

export class MultiStepLR extends Scaling<Values<typeof multiStep>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof multiStep, ["milestones", "gamma"]>) {
    super(optimizer, readSettings("MultiStepLR", multiStep, args));
  }

  protected factorAt(epoch: number): number {
    return this.options.gamma ** this.options.milestones.filter((milestone) => milestone === epoch).length;
  }
}

const exponential = { gamma: required(gamma) };

export class ExponentialLR extends Scaling<Values<typeof exponential>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof exponential, ["gamma"]>) {
    super(optimizer, readSettings("ExponentialLR", exponential, args));
  }

  protected factorAt(epoch: number): number {
    return epoch > 0 ? this.options.gamma : 1;
  }
}

const share = real(1 / 3, Number.MIN_VALUE, 1);
const constant = { factor: share, totalIters };

export class ConstantLR extends Scaling<Values<typeof constant>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof constant, ["factor", "totalIters"]>) {
    super(optimizer, readSettings("ConstantLR", constant, args));
  }

  protected factorAt(epoch: number): number {
    const { factor, totalIters } = this.options;
    return epoch === 0 ? factor : epoch === totalIters ? 1 / factor : 1;
  }
}

const linear = { startFactor: share, endFactor: real(1, 0, 1), totalIters };

export class LinearLR extends Scaling<Values<typeof linear>> {
  constructor(
    optimizer: Optimizer,
    ...args: Trailing<typeof linear, ["startFactor", "endFactor", "totalIters"]>
  ) {
    super(optimizer, readSettings("LinearLR", linear, args));
  }

  protected factorAt(epoch: number): number {
    const { startFactor, endFactor, totalIters } = this.options;
    const level = (at: number) => startFactor + ((endFactor - startFactor) * at) / totalIters;
    if (epoch === 0) return startFactor;
    return epoch > totalIters ? 1 : level(epoch) / level(epoch - 1);
  }
}

const polynomial = { totalIters, power: real(1, 0) };

export class PolynomialLR extends Scaling<Values<typeof polynomial>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof polynomial, ["totalIters", "power"]>) {
    super(optimizer, readSettings("PolynomialLR", polynomial, args));
  }

  protected factorAt(epoch: number): number {
    const left = this.options.totalIters - epoch;
    return epoch === 0 || left < 0 ? 1 : (left / (left + 1)) ** this.options.power;
  }
}
