import { checkType } from "../../../support/validation/arguments.js";
import { readSettings, required, type Trailing, type Values } from "../../settings.js";
import type { Optimizer } from "../optimizer.js";
import { LRScheduler, perGroup } from "./scheduler.js";

type Factor = (epoch: number) => number;

const settings = {
  lrLambda: required<Factor | readonly Factor[]>({
    fallback: [],
    check: (name, value) => [value].flat().forEach((factor) => checkType(name, factor, "function")),
  }),
};

/** The rate is the first one times `lrLambda(epoch)`. */
export class LambdaLR extends LRScheduler<Values<typeof settings>> {
  constructor(optimizer: Optimizer, ...args: Trailing<typeof settings, ["lrLambda"]>) {
    super(optimizer, readSettings("LambdaLR", settings, args));
  }

  protected getLr(): number[] {
    const factors = perGroup("lrLambda", this.options.lrLambda, this.optimizer);
    return this.baseLrs.map((rate, group) => rate * factors[group]!(this.lastEpoch));
  }
}
