import { checkType } from "../../../support/validation/arguments.js";
import { oneOrMany } from "../../nn/sizes.js";
import { integer, oneOf, readSettings, real, type Trailing, type Values } from "../../settings.js";
import { isTensor, type Tensor } from "../../tensor.js";
import type { Optimizer } from "../optimizer.js";
import { perGroup, Schedule } from "./scheduler.js";

const settings = {
  mode: oneOf("min", "max"),
  factor: real(0.1, 0, 1),
  patience: integer(10, 0),
  threshold: real(1e-4, 0),
  thresholdMode: oneOf("rel", "abs"),
  cooldown: integer(0, 0),
  minLr: oneOrMany(real(0, 0)),
  eps: real(1e-8, 0),
};

/** Lowers the rate when a metric has not improved for more than `patience` steps. */
export class ReduceLROnPlateau extends Schedule {
  readonly options: Values<typeof settings>;
  best: number;
  numBadEpochs = 0;
  cooldownCounter = 0;

  constructor(optimizer: Optimizer, ...args: Trailing<typeof settings, ["mode", "factor", "patience"]>) {
    super(optimizer);
    this.options = readSettings("ReduceLROnPlateau", settings, args);
    perGroup("minLr", this.options.minLr, optimizer);
    this.best = this.options.mode === "min" ? Infinity : -Infinity;
  }

  step(metric: number | Tensor): void {
    const value = isTensor(metric) ? metric.item() : metric;
    checkType("the metric", value, "number");
    this.lastEpoch++;
    if (this.improves(value)) [this.best, this.numBadEpochs] = [value, 0];
    else this.numBadEpochs++;
    if (this.cooldownCounter > 0) [this.cooldownCounter, this.numBadEpochs] = [this.cooldownCounter - 1, 0];

    const stalled = this.numBadEpochs > this.options.patience;
    if (stalled) [this.cooldownCounter, this.numBadEpochs] = [this.options.cooldown, 0];
    this.setRates(stalled ? this.lowered() : this.rates);
  }

  private improves(value: number): boolean {
    const { mode, threshold, thresholdMode } = this.options;
    const margin = mode === "min" ? -threshold : threshold;
    const goal = thresholdMode === "rel" ? this.best * (1 + margin) : this.best + margin;
    return mode === "min" ? value < goal : value > goal;
  }

  private lowered(): number[] {
    const { factor, minLr, eps } = this.options;
    const floors = perGroup("minLr", minLr, this.optimizer);
    return this.rates.map((rate, group) => {
      const lower = Math.max(rate * factor, floors[group]!);
      return rate - lower > eps ? lower : rate;
    });
  }
}
