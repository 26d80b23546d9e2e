/** From a search space to the config of each trial. */
import { type Config, MAX_DEPTH } from "../../support/records/values.js";
import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { Domain, Grid } from "./domains.js";
import { randomStream } from "./random.js";

export const MAX_TRIALS = 100_000;

const isBranch = (value: unknown): value is Config => Array.isArray(value) || isRecord(value);

function mapBranch(branch: Config, change: (value: unknown, key: string) => unknown): Config {
  if (Array.isArray(branch)) return Array.from(branch, (value, index) => change(value, `${index}`)) as never;
  return Object.fromEntries(Object.entries(branch).map(([key, value]) => [key, change(value, key)]));
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH)
    throw new RangeError(`paramSpace may nest ${MAX_DEPTH} deep. Does it contain itself?`);
}

/** A config is stored as JSON and may be read by Python, so it holds nothing else. */
function checkConfigValue(path: string, value: unknown): void {
  if (value === null || ["number", "string", "boolean", "bigint", "undefined"].includes(typeof value)) return;
  throw new TypeError(
    `The parameter "${path}" cannot be ${describe(value)}. Use numbers, strings, booleans, null, and arrays or ` +
      "plain objects of those. To choose among functions or classes, choose among names for them.",
  );
}

function countPoints(space: unknown, depth = 0): number {
  checkDepth(depth);
  const count = (inner: unknown) => countPoints(inner, depth + 1);
  if (space instanceof Grid) return space.values.reduce((sum: number, value) => sum + count(value), 0);
  if (!isBranch(space)) return 1;
  return Object.values(space).reduce((product: number, value) => product * count(value), 1);
}

/** The space once for each point of its grids. The first grid changes fastest. */
function gridPoints(space: unknown): unknown[] {
  if (space instanceof Grid) return space.values.flatMap(gridPoints);
  if (!isBranch(space)) return [space];
  const axes = mapBranch(space, gridPoints);
  const total = Object.values(axes).reduce((product: number, axis) => product * (axis as []).length, 1);
  return Array.from({ length: total }, (_, index) => {
    let rest = index;
    return mapBranch(axes, (axis) => {
      const points = axis as unknown[];
      const point = points[rest % points.length];
      rest = Math.floor(rest / points.length);
      return point;
    });
  });
}

/** Each value is drawn when it is first read, so `sampleFrom` may use any other, wherever that stands. */
function drawConfig(point: Config, seed: number, trial: number): Config {
  const draw = (space: unknown, path: string[]): unknown => {
    checkDepth(path.length);
    const random = randomStream(seed, trial, ...path);
    while (space instanceof Domain) space = space.sample(random, config);
    if (space instanceof Grid)
      throw new TypeError(`The gridSearch() at "${path.join("/")}" cannot be inside a value that is drawn.`);
    if (isBranch(space)) return lazily(space, path);
    checkConfigValue(path.join("/"), space);
    return space;
  };

  const lazily = (space: Config, path: string[]): Config => {
    const branch = mapBranch(space, () => undefined);
    for (const key of Object.keys(branch)) {
      let drawing = false;
      const get = () => {
        if (drawing) throw new RangeError(`The parameter "${[...path, key].join("/")}" depends on itself.`);
        drawing = true;
        const value = draw(space[key], [...path, key]);
        Object.defineProperty(branch, key, { value });
        return value;
      };
      Object.defineProperty(branch, key, { get });
    }
    return branch;
  };

  const config = lazily(point, []);
  const settle = (value: unknown): unknown => (isBranch(value) ? mapBranch(value, settle) : value);
  return mapBranch(config, settle);
}

export function expandSpace(space: object, numSamples: number, seed: number): Config[] {
  const count = countPoints(space) * numSamples;
  if (count > MAX_TRIALS) {
    throw new RangeError(
      `A sweep may have ${MAX_TRIALS} trials, but numSamples times the grids makes ${count}. ` +
        "Use choice() in place of some gridSearch().",
    );
  }
  const points = gridPoints(space) as Config[];
  return Array.from({ length: count }, (_, trial) => drawConfig(points[trial % points.length]!, seed, trial));
}
