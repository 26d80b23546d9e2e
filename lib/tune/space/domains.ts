/** The parts of a search space, with Ray Tune's names and meanings. */
import type { Config } from "../../support/records/values.js";
import { checkInteger, checkType, invalidArgument } from "../../support/validation/arguments.js";
import type { Random } from "./random.js";

/** A value that is drawn anew for each trial. */
export class Domain<Value = unknown> {
  constructor(readonly sample: (random: Random, config: Config) => Value) {}
}

/** Values that are each tried. */
export class Grid<Value = unknown> {
  // Keeps TypeScript from taking any object with `values` for a grid.
  readonly #values: readonly Value[];

  constructor(values: readonly Value[]) {
    this.#values = values;
  }

  get values(): readonly Value[] {
    return this.#values;
  }
}

/** The type of the configs that a search space gives. */
export type Sampled<Space> =
  Space extends Domain<infer Value>
    ? Sampled<Value>
    : Space extends Grid<infer Value>
      ? Sampled<Value>
      : Space extends object
        ? { -readonly [Key in keyof Space]: Sampled<Space[Key]> }
        : Space;

function checkFinite(parameter: string, value: unknown, above = -Infinity): void {
  if (Number.isFinite(value) && (value as number) > above) return;
  const expected = above === -Infinity ? "a finite number" : `a finite number above ${above}`;
  throw invalidArgument(parameter, expected, value, typeof value === "number" ? RangeError : TypeError);
}

function checkBounds(lower: number, upper: number, above?: number): void {
  checkFinite("lower", lower, above);
  checkFinite("upper", upper);
  if (upper < lower) throw invalidArgument("upper", `at least lower, which is ${lower}`, upper, RangeError);
}

function checkIntegerBounds(lower: number, upper: number, min = Number.MIN_SAFE_INTEGER): void {
  checkInteger("lower", lower, min);
  checkInteger("upper, which is excluded,", upper, lower + 1);
}

function listOf<Value>(values: readonly Value[]): Value[] {
  if (Array.isArray(values) && values.length > 0) return [...(values as Value[])];
  throw invalidArgument("values", "an array of at least one value", values);
}

const clamp = (value: number, lower: number, upper: number) => Math.min(Math.max(value, lower), upper);

/** Rounds to a multiple of `q`, without the noise that makes 3 × 0.1 into 0.30000000000000004. */
function quantized({ sample }: Domain<number>, q: number): Domain<number> {
  checkFinite("q", q, 0);
  return new Domain((...args) => Number((Math.round(sample(...args) / q) * q).toPrecision(15)));
}

function quantizedFloat(make: typeof uniform, lower: number, upper: number, q: number): Domain<number> {
  const domain = quantized(make(lower, upper), q);
  for (const [name, bound] of Object.entries({ lower, upper })) {
    const steps = bound / q;
    if (Math.abs(steps - Math.round(steps)) > 1e-9 * Math.abs(steps))
      throw invalidArgument(name, `a multiple of q, which is ${q}`, bound, RangeError);
  }
  return domain;
}

function quantizedInteger(make: typeof randint, lower: number, upper: number, q: number): Domain<number> {
  const plain = make(lower, upper);
  checkInteger("q", q, 1);
  if (q === 1) return plain;
  const [first, last] = [Math.ceil(lower / q) * q, Math.floor(upper / q) * q];
  if (first > last) throw new RangeError(`No multiple of q, which is ${q}, lies from ${lower} to ${upper}.`);
  return first === last ? choice([first]) : quantized(make(first, last), q);
}

/**
 * Tries each value. Several grids give every combination, and `numSamples` repeats them all.
 *
 * @param values The values, of which there must be at least one.
 *
 * @example
 * const paramSpace = { width: gridSearch([64, 256]), depth: gridSearch([2, 3, 4]) }; // 6 trials
 */
export function gridSearch<Value>(values: readonly Value[]): Grid<Value> {
  return new Grid(listOf(values));
}

/**
 * Draws one of the values for each trial.
 *
 * @param values The values, each as likely as the next.
 *
 * @example
 * const paramSpace = { activation: choice(["relu", "gelu"]) };
 */
export function choice<Value>(values: readonly Value[]): Domain<Value> {
  const list = listOf(values);
  return new Domain((random) => list[Math.floor(random() * list.length)]!);
}

/**
 * Draws a number between two bounds for each trial.
 *
 * @param lower The smallest value.
 * @param upper The largest value.
 *
 * @example
 * const paramSpace = { dropout: uniform(0, 0.5) };
 */
export function uniform(lower: number, upper: number): Domain<number> {
  checkBounds(lower, upper);
  return new Domain((random) => lower + random() * (upper - lower));
}

/**
 * Draws a number between two bounds for each trial, with each order of magnitude as likely as the next.
 *
 * @param lower The smallest value, above 0.
 * @param upper The largest value.
 *
 * @example
 * const paramSpace = { lr: loguniform(1e-4, 1e-1) };
 */
export function loguniform(lower: number, upper: number): Domain<number> {
  checkBounds(lower, upper, 0);
  const { sample } = uniform(Math.log(lower), Math.log(upper));
  return new Domain((...args) => clamp(Math.exp(sample(...args)), lower, upper));
}

/**
 * Draws a number from a normal distribution for each trial.
 *
 * @param mean Its mean.
 * @param sd Its standard deviation.
 *
 * @example
 * const paramSpace = { bias: randn(0, 0.1) };
 */
export function randn(mean = 0, sd = 1): Domain<number> {
  checkFinite("mean", mean);
  checkFinite("sd", sd, 0);
  return new Domain(
    (random) => mean + sd * Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()),
  );
}

/**
 * Draws an integer for each trial.
 *
 * @param lower The smallest value.
 * @param upper One more than the largest value.
 *
 * @example
 * const paramSpace = { depth: randint(2, 5) }; // 2, 3 or 4
 */
export function randint(lower: number, upper: number): Domain<number> {
  checkIntegerBounds(lower, upper);
  return new Domain((random) => lower + Math.floor(random() * (upper - lower)));
}

/**
 * As {@link loguniform}, rounded down to an integer. `upper` never occurs.
 *
 * @example
 * const paramSpace = { width: lograndint(16, 1024) };
 */
export function lograndint(lower: number, upper: number): Domain<number> {
  checkIntegerBounds(lower, upper, 1);
  const { sample } = loguniform(lower, upper);
  return new Domain((...args) => Math.min(Math.floor(sample(...args)), upper - 1));
}

/**
 * As {@link uniform}, rounded to a multiple of `q`. Both bounds must be multiples, and both can occur.
 *
 * @example
 * const paramSpace = { dropout: quniform(0, 0.5, 0.1) };
 */
export function quniform(lower: number, upper: number, q: number): Domain<number> {
  return quantizedFloat(uniform, lower, upper, q);
}

/**
 * As {@link loguniform}, rounded to a multiple of `q`. Both bounds must be multiples, and both can occur.
 *
 * @example
 * const paramSpace = { lr: qloguniform(1e-4, 1e-1, 1e-4) };
 */
export function qloguniform(lower: number, upper: number, q: number): Domain<number> {
  return quantizedFloat(loguniform, lower, upper, q);
}

/**
 * As {@link randn}, rounded to a multiple of `q`.
 *
 * @example
 * const paramSpace = { bias: qrandn(0, 1, 0.25) };
 */
export function qrandn(mean: number, sd: number, q: number): Domain<number> {
  return quantized(randn(mean, sd), q);
}

/**
 * As {@link randint}, rounded to a multiple of `q`. Unless `q` is 1, `upper` can occur.
 *
 * @example
 * const paramSpace = { batchSize: qrandint(16, 128, 16) };
 */
export function qrandint(lower: number, upper: number, q = 1): Domain<number> {
  return quantizedInteger(randint, lower, upper, q);
}

/**
 * As {@link lograndint}, rounded to a multiple of `q`. Unless `q` is 1, `upper` can occur.
 *
 * @example
 * const paramSpace = { width: qlograndint(16, 1024, 8) };
 */
export function qlograndint(lower: number, upper: number, q: number): Domain<number> {
  return quantizedInteger(lograndint, lower, upper, q);
}

/**
 * Computes a parameter with a function of yours, for each trial.
 *
 * @param draw Gets the trial's other parameters, and a `random()` that follows the sweep's seed.
 *
 * @example
 * const paramSpace = {
 *   width: choice([64, 256]),
 *   heads: sampleFrom(({ width }: { width: number }) => width / 32),
 * };
 */
export function sampleFrom<Value, Others = Config>(
  draw: (config: Others, random: () => number) => Value,
): Domain<Value> {
  checkType("the argument of sampleFrom()", draw, "function");
  return new Domain((random, config) => draw(config as Others, random));
}
