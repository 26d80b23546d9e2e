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

/** Tries each value. Several grids give every combination, and `numSamples` repeats them all. */
export function gridSearch<Value>(values: readonly Value[]): Grid<Value> {
  return new Grid(listOf(values));
}

/** One of the values, each as likely as the next. */
export function choice<Value>(values: readonly Value[]): Domain<Value> {
  const list = listOf(values);
  return new Domain((random) => list[Math.floor(random() * list.length)]!);
}

export function uniform(lower: number, upper: number): Domain<number> {
  checkBounds(lower, upper);
  return new Domain((random) => lower + random() * (upper - lower));
}

/** Each order of magnitude is as likely as the next. */
export function loguniform(lower: number, upper: number): Domain<number> {
  checkBounds(lower, upper, 0);
  const { sample } = uniform(Math.log(lower), Math.log(upper));
  return new Domain((...args) => clamp(Math.exp(sample(...args)), lower, upper));
}

export function randn(mean = 0, sd = 1): Domain<number> {
  checkFinite("mean", mean);
  checkFinite("sd", sd, 0);
  return new Domain(
    (random) => mean + sd * Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()),
  );
}

/** An integer from `lower` up to, but not including, `upper`. */
export function randint(lower: number, upper: number): Domain<number> {
  checkIntegerBounds(lower, upper);
  return new Domain((random) => lower + Math.floor(random() * (upper - lower)));
}

/** As `loguniform`, rounded down. `upper` is excluded. */
export function lograndint(lower: number, upper: number): Domain<number> {
  checkIntegerBounds(lower, upper, 1);
  const { sample } = loguniform(lower, upper);
  return new Domain((...args) => Math.min(Math.floor(sample(...args)), upper - 1));
}

/** As `uniform`, rounded to a multiple of `q`. Both bounds must be multiples, and both can occur. */
export function quniform(lower: number, upper: number, q: number): Domain<number> {
  return quantizedFloat(uniform, lower, upper, q);
}

export function qloguniform(lower: number, upper: number, q: number): Domain<number> {
  return quantizedFloat(loguniform, lower, upper, q);
}

export function qrandn(mean: number, sd: number, q: number): Domain<number> {
  return quantized(randn(mean, sd), q);
}

/** As `randint`, rounded to a multiple of `q`. Unless `q` is 1, `upper` can occur. */
export function qrandint(lower: number, upper: number, q = 1): Domain<number> {
  return quantizedInteger(randint, lower, upper, q);
}

export function qlograndint(lower: number, upper: number, q: number): Domain<number> {
  return quantizedInteger(lograndint, lower, upper, q);
}

/** Calls your function for each trial, with the trial's other parameters and numbers that follow the seed. */
export function sampleFrom<Value, Others = Config>(
  draw: (config: Others, random: () => number) => Value,
): Domain<Value> {
  checkType("the argument of sampleFrom()", draw, "function");
  return new Domain((random, config) => draw(config as Others, random));
}
