import { checkInteger, invalidArgument } from "../../../support/validation/arguments.js";
import type { StateDict } from "../../nn/state.js";
import { required } from "../../settings.js";
import { Optimizer } from "../optimizer.js";
import { checkVersion, stateMismatch, readFields, saveFields, versioned } from "../saved.js";

/** Something that sets an optimizer's rates. Its state is its fields that hold numbers. */
export abstract class Schedule {
  /** How many times `step()` has been called. */
  lastEpoch = 0;
  protected lastLr: number[];

  constructor(readonly optimizer: Optimizer) {
    if (!(optimizer instanceof Optimizer)) throw invalidArgument("the optimizer", "an Optimizer", optimizer);
    this.lastLr = this.rates;
  }

  /** Each group's learning rate after this scheduler's last step. */
  getLastLr(): number[] {
    return [...this.lastLr];
  }

  stateDict(): StateDict {
    const fields = this.parts().flatMap(([prefix, part]) => Object.entries(saveFields(prefix, part)));
    return versioned(Object.fromEntries(fields));
  }

  /** The rates themselves belong to the optimizer's state, so load that too. */
  loadStateDict(state: StateDict): void {
    const owner = this.constructor.name;
    checkVersion(owner, state);
    const loaded = this.parts().map(
      ([prefix, part]) => [part, readFields(owner, prefix, part, state)] as const,
    );
    const groups = state.last_lr!.numel();
    if (groups !== this.lastLr.length)
      throw stateMismatch(owner, `It is for ${groups} groups of parameters.`);
    for (const [part, fields] of loaded) Object.assign(part, fields);
  }

  /** Each group's present rate. */
  protected get rates(): number[] {
    return this.optimizer.paramGroups.map(({ lr }) => lr);
  }

  protected setRates(rates: number[]): void {
    const groups = this.optimizer.paramGroups;
    if (rates.length !== groups.length || !rates.every(Number.isFinite)) {
      throw invalidArgument(
        `the rates of ${this.constructor.name}`,
        `a number for each of ${groups.length} groups`,
        rates,
      );
    }
    for (const [index, group] of groups.entries()) group.lr = rates[index]!;
    this.lastLr = rates;
  }

  protected get inner(): readonly Schedule[] {
    return [];
  }

  private parts(prefix = ""): [string, Schedule][] {
    return [
      [prefix, this],
      ...this.inner.flatMap((part, index) => part.parts(`${prefix}schedulers.${index}.`)),
    ];
  }
}

/**
 * To write your own, define `getLr()`. It first runs inside this constructor, before a subclass has its
 * fields, so pass what it needs as `options`.
 */
export abstract class LRScheduler<Options extends object = object> extends Schedule {
  protected baseLrs: number[];

  constructor(
    optimizer: Optimizer,
    readonly options: Options,
  ) {
    super(optimizer);
    this.baseLrs = optimizer.paramGroups.map((group) => (group.initialLr ??= group.lr));
    this.setRates(this.getLr());
  }

  /** Each group's rate at `lastEpoch`. */
  protected abstract getLr(): number[];

  step(): void {
    this.lastEpoch++;
    this.setRates(this.getLr());
  }

  /** Begins again, from the rates that the optimizer started with. */
  restart(): void {
    this.lastEpoch = 0;
    this.setRates(this.baseLrs);
    this.setRates(this.getLr());
  }
}

/** One value for all groups, or one for each. */
export function perGroup<Value>(
  name: string,
  value: Value | readonly Value[],
  { paramGroups }: Optimizer,
): Value[] {
  if (!Array.isArray(value)) return paramGroups.map(() => value as Value);
  if (value.length === paramGroups.length) return value as Value[];
  throw invalidArgument(name, `one value, or one for each of ${paramGroups.length} groups`, value);
}

export const milestones = required<readonly number[]>({
  fallback: [],
  check(name, value) {
    if (!Array.isArray(value)) throw invalidArgument(name, "an array of epochs", value);
    for (const epoch of value) checkInteger(`each of ${name}`, epoch, 0);
  },
});
