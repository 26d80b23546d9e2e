import { oneOrMany } from "../../nn/sizes.js";
import {
  flag,
  integer,
  oneOf,
  optional,
  readSettings,
  real,
  required,
  type Trailing,
  type Values,
} from "../../settings.js";
import type { Optimizer } from "../optimizer.js";
import { halfCosine } from "./cosine.js";
import { LRScheduler, perGroup } from "./scheduler.js";

const steps = optional<number>(integer(1, 1).check);
const settings = {
  maxLr: required(oneOrMany(real(0, 0))),
  totalSteps: steps,
  epochs: steps,
  stepsPerEpoch: steps,
  pctStart: real(0.3, 0, 1),
  annealStrategy: oneOf("cos", "linear"),
  cycleMomentum: flag(true),
  baseMomentum: oneOrMany(real(0.85, 0, 1)),
  maxMomentum: oneOrMany(real(0.95, 0, 1)),
  divFactor: real(25, Number.MIN_VALUE),
  finalDivFactor: real(1e4, Number.MIN_VALUE),
  threePhase: flag(false),
};

interface Momentum {
  momentum?: number;
  betas?: readonly [number, number];
}

/** The rate rises to `maxLr` and then falls far below its start, while momentum does the opposite. Step it after each batch. */
export class OneCycleLR extends LRScheduler<Values<typeof settings> & { totalSteps: number }> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof settings, ["maxLr", "totalSteps"]>) {
    const options = readSettings("OneCycleLR", settings, args);
    const totalSteps = options.totalSteps ?? (options.epochs ?? 0) * (options.stepsPerEpoch ?? 0);
    if (totalSteps === 0)
      throw new TypeError("OneCycleLR needs totalSteps, or both epochs and stepsPerEpoch.");
    super(optimizer, { ...options, totalSteps });
  }

  protected getLr(): number[] {
    const { options, optimizer } = this;
    if (this.lastEpoch > options.totalSteps) {
      throw new RangeError(`OneCycleLR was stepped more than its ${options.totalSteps} totalSteps.`);
    }
    if (options.cycleMomentum) this.setMomentum();
    return perGroup("maxLr", options.maxLr, optimizer).map((peak) => {
      const start = peak / options.divFactor;
      return this.along(start, peak, start / options.finalDivFactor);
    });
  }

  private setMomentum(): void {
    const { options, optimizer } = this;
    const [highs, lows] = (["maxMomentum", "baseMomentum"] as const).map((name) =>
      perGroup(name, options[name], optimizer),
    );
    for (const [index, group] of (optimizer.paramGroups as Momentum[]).entries()) {
      const momentum = this.along(highs![index]!, lows![index]!, highs![index]!);
      if (group.betas && "betas" in optimizer.defaults) group.betas = [momentum, group.betas[1]];
      else if (group.momentum !== undefined) group.momentum = momentum;
      else
        throw new TypeError(`${optimizer.constructor.name} has no momentum. Pass { cycleMomentum: false }.`);
    }
  }

  /** This step's value, which goes from `start` to `turn` in the first phase, and on to `end` in the second. */
  private along(start: number, turn: number, end: number): number {
    const { totalSteps, pctStart, threePhase, annealStrategy } = this.options;
    const rise = pctStart * totalSteps - 1;
    const times = threePhase ? [0, rise, 2 * rise, totalSteps - 1] : [0, rise, totalSteps - 1];
    const values = threePhase ? [start, turn, start, end] : [start, turn, end];
    const to = times.findIndex(
      (time, index) => index > 0 && (this.lastEpoch <= time || index === times.length - 1),
    );
    const span = times[to]! - times[to - 1]!;
    const progress = span === 0 ? 1 : (this.lastEpoch - times[to - 1]!) / span;
    const left = annealStrategy === "cos" ? halfCosine(progress) : 1 - progress;
    return values[to]! + (values[to - 1]! - values[to]!) * left;
  }
}
