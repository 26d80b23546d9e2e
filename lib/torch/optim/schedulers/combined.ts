import { invalidArgument } from "../../../support/validation/arguments.js";
import { readSettings, required, type Trailing, type Values } from "../../settings.js";
import type { Optimizer } from "../optimizer.js";
import { LRScheduler, milestones, Schedule } from "./scheduler.js";

const schedulers = required<readonly LRScheduler[]>({
  fallback: [],
  check(name, value) {
    const parts: unknown[] = Array.isArray(value) ? value : [];
    const optimizers = new Set(
      parts.map((part) => (part instanceof LRScheduler ? part.optimizer : undefined)),
    );
    if (optimizers.size === 1 && !optimizers.has(undefined)) return;
    throw invalidArgument(
      name,
      "an array of schedulers of one optimizer, none of them ReduceLROnPlateau",
      value,
    );
  },
});

const sequential = { schedulers, milestones };

/** Hands over from one scheduler to the next at each milestone, as from a warm-up to a decay. */
export class SequentialLR extends Schedule {
  readonly options: Values<typeof sequential>;

  constructor(optimizer: Optimizer, ...args: Trailing<typeof sequential, ["schedulers", "milestones"]>) {
    super(optimizer);
    this.options = readSettings("SequentialLR", sequential, args);
    const { schedulers, milestones } = this.options;
    if (schedulers[0]!.optimizer !== optimizer)
      throw new TypeError("The schedulers are for another optimizer.");
    const rising = milestones.every((epoch, index) => epoch >= (milestones[index - 1] ?? 0));
    if (milestones.length !== schedulers.length - 1 || !rising) {
      throw invalidArgument(
        "milestones",
        "rising, and one fewer than the schedulers",
        milestones,
        RangeError,
      );
    }
    this.current.restart();
    this.lastLr = this.rates;
  }

  step(): void {
    this.lastEpoch++;
    if (this.options.milestones.includes(this.lastEpoch)) this.current.restart();
    else this.current.step();
    this.lastLr = this.rates;
  }

  protected override get inner(): readonly Schedule[] {
    return this.options.schedulers;
  }

  private get current(): LRScheduler {
    const { schedulers, milestones } = this.options;
    return schedulers[milestones.filter((epoch) => epoch <= this.lastEpoch).length]!;
  }
}

/** Steps several schedulers as one. */
export class ChainedScheduler extends Schedule {
  readonly schedulers: readonly LRScheduler[];

  constructor(parts: readonly LRScheduler[]) {
    schedulers.check("schedulers", parts);
    super(parts[0]!.optimizer);
    this.schedulers = [...parts];
  }

  step(): void {
    this.lastEpoch++;
    for (const scheduler of this.schedulers) scheduler.step();
    this.lastLr = this.rates;
  }

  protected override get inner(): readonly Schedule[] {
    return this.schedulers;
  }
}
