/** Asynchronous successive halving (Li et al., 2018), with Ray Tune's rules. */
import { numberAt } from "../support/records/values.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { checkedLater, checkString, integerFrom, orNull } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { GOAL_CHECKS } from "./results/goal.js";
import type { Mode } from "./results/scores.js";
import { randomStream } from "./space/random.js";

export interface ASHAOptions {
  /** The metric that counts time. The default is `"training_iteration"`. */
  timeAttr?: string;
  /** The defaults are the Tuner's. */
  metric?: string;
  mode?: Mode;
  /** Every trial stops at this time. The default is 100. */
  maxT?: number;
  /** No trial stops before this time. The default is 1. */
  gracePeriod?: number;
  /** About one trial in this many goes on from each rung. The default is 4. */
  reductionFactor?: number;
  /** Each further bracket has its first rung later. The default is 1. */
  brackets?: number;
}

const MAX_RUNGS = 1000;

/**
 * Stops a sweep's worse trials early. It compares the trials at fixed times, called rungs, and lets only the better
 * ones go on. By default the rungs are at 1, 4, 16 and 64 reports.
 *
 * @param options When the rungs are, and how many trials go on from each.
 *
 * @example
 * new Tuner(trainable, {
 *   paramSpace: { lr: loguniform(1e-4, 1e-1) },
 *   numSamples: 32,
 *   metric: "loss",
 *   mode: "min",
 *   scheduler: new ASHAScheduler({ maxT: 20, gracePeriod: 2 }),
 * });
 */
export class ASHAScheduler {
  readonly timeAttr: string;
  readonly metric: string | undefined;
  readonly mode: Mode | undefined;
  readonly maxT: number;
  readonly gracePeriod: number;
  readonly reductionFactor: number;
  readonly brackets: number;

  constructor(options: ASHAOptions = {}) {
    const given = readOptions("ASHAScheduler", options, {
      timeAttr: orNull(checkString),
      ...GOAL_CHECKS,
      maxT: checkedLater,
      gracePeriod: checkedLater,
      reductionFactor: checkedLater,
      brackets: orNull(integerFrom(1, MAX_RUNGS)),
    });
    this.timeAttr = given.timeAttr ?? "training_iteration";
    this.metric = given.metric;
    this.mode = given.mode;
    this.maxT = given.maxT ?? 100;
    this.gracePeriod = given.gracePeriod ?? 1;
    this.reductionFactor = given.reductionFactor ?? 4;
    this.brackets = given.brackets ?? 1;

    const { maxT, gracePeriod, reductionFactor } = this;
    const check = (name: string, value: number, expected: string, holds: boolean) => {
      if (!Number.isFinite(value) || !holds) throw invalidArgument(name, expected, value, RangeError);
    };
    check("gracePeriod", gracePeriod, "a number above 0", gracePeriod > 0);
    check("maxT", maxT, `a number of at least gracePeriod, which is ${gracePeriod}`, maxT >= gracePeriod);
    const fewRungs = gracePeriod * reductionFactor ** MAX_RUNGS > maxT;
    check("reductionFactor", reductionFactor, "a number above 1", reductionFactor > 1);
    check("reductionFactor", reductionFactor, `large enough for ${MAX_RUNGS} rungs to reach maxT`, fewRungs);
  }
}

interface Rung {
  time: number;
  /** Each trial's score when it got here. Higher is better. */
  scores: Map<number, number>;
}

/** NumPy's nanquantile. With no scores it is NaN, which stops no trial. */
function quantile(scores: Iterable<number>, fraction: number): number {
  const sorted = Float64Array.from(scores)
    .filter((score) => !Number.isNaN(score))
    .sort();
  const position = (sorted.length - 1) * fraction;
  const [below = NaN, above = NaN] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  return below === above ? below : below + (above - below) * (position % 1);
}

/** The scores that one sweep's trials have had at each rung. */
export class Rungs {
  readonly #scheduler: ASHAScheduler;
  readonly #goal: { metric: string; mode: Mode; seed: number };
  /** The rungs of each bracket, the highest first. */
  readonly #brackets: Rung[][];

  constructor(scheduler: ASHAScheduler, goal: { metric: string; mode: Mode; seed: number }) {
    const { maxT, gracePeriod, reductionFactor, brackets } = scheduler;
    const times: number[] = [];
    for (let time = gracePeriod; time <= maxT; time *= reductionFactor) times.push(time);
    this.#scheduler = scheduler;
    this.#goal = goal;
    this.#brackets = Array.from({ length: brackets }, (_, skipped) =>
      times
        .slice(skipped)
        .map((time): Rung => ({ time, scores: new Map() }))
        .reverse(),
    );
  }

  /** Takes note of a report, and says whether its trial should stop. */
  record(trial: number, report: Record<string, unknown>): boolean {
    const { timeAttr, maxT, reductionFactor } = this.#scheduler;
    const [time, value] = [numberAt(report, timeAttr), numberAt(report, this.#goal.metric)];
    if (time === undefined || value === undefined) return false;
    if (time >= maxT) return true;
    const rung = this.#bracketOf(trial).find((rung) => rung.time <= time && !rung.scores.has(trial));
    if (!rung) return false;
    const score = this.#goal.mode === "min" ? -value : value;
    const cutoff = quantile(rung.scores.values(), 1 - 1 / reductionFactor);
    rung.scores.set(trial, score);
    return score < cutoff;
  }

  /**
   * As in Ray, a bracket is drawn with the weight e^(its number of rungs). The draw follows the seed, so a restored
   * sweep repeats it.
   */
  #bracketOf(trial: number): Rung[] {
    const first = this.#brackets[0]!;
    const weights = this.#brackets.map((rungs) => Math.exp(rungs.length - first.length));
    let point = randomStream(this.#goal.seed, "bracket", trial)() * weights.reduce((a, b) => a + b);
    return this.#brackets.find((_, index) => (point -= weights[index]!) < 0) ?? first;
  }
}
