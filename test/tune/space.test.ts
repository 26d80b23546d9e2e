import fc from "fast-check";
import { expect, test } from "vitest";
import { expandSpace } from "#lib/tune/space/expand.js";
import * as tune from "torch-distributor/tune";

const { choice, gridSearch, sampleFrom, uniform } = tune;
const draw = (x, count = 1000) => expandSpace({ x }, count, 1).map((config) => config.x);
const distinct = (domain) => [...new Set(draw(domain))].sort((a, b) => a - b);
const mean = (values) => values.reduce((a, b) => a + b) / values.length;

test("grids multiply, the first changing fastest, and samples repeat them", () => {
  const space = { a: gridSearch([1, 2]), deep: { list: [0, gridSearch(["x", "y"])] } };
  const points = expandSpace(space, 2, 0).map(({ a, deep }) => [a, ...deep.list].join(""));
  expect(points).toEqual(["10x", "20x", "10y", "20y", "10x", "20x", "10y", "20y"]);
});

test("a grid's value can hold more of the space", () => {
  const optimizer = gridSearch([{ name: "adam" }, { name: "sgd", momentum: gridSearch([0, choice([0.9])]) }]);
  expect(expandSpace({ optimizer }, 1, 0).map((config) => config.optimizer)).toEqual([
    { name: "adam" },
    { name: "sgd", momentum: 0 },
    { name: "sgd", momentum: 0.9 },
  ]);
});

test("a seed repeats its draws, even beside a new parameter, and another seed does not", () => {
  const xs = (space, seed) => expandSpace(space, 5, seed).map(({ x }) => x);
  const x = uniform(0, 1);
  expect(xs({ added: x, x }, 7)).toEqual(xs({ x }, 7));
  expect(new Set([...xs({ x }, 7), ...xs({ x }, 8)]).size).toBe(10);
});

test("each primitive covers its range, and no more", () => {
  expect(distinct(tune.randint(-1, 3))).toEqual([-1, 0, 1, 2]);
  expect(distinct(tune.lograndint(1, 4))).toEqual([1, 2, 3]);
  expect(distinct(tune.qrandint(1, 10, 5))).toEqual([5, 10]);
  expect(distinct(tune.qrandint(0, 3))).toEqual([0, 1, 2]);
  expect(distinct(tune.qlograndint(2, 9, 2))).toEqual([2, 4, 6, 8]);
  expect(distinct(tune.quniform(0.1, 0.4, 0.1))).toEqual([0.1, 0.2, 0.3, 0.4]);
  expect(distinct(tune.qloguniform(0.5, 2, 0.5))).toEqual([0.5, 1, 1.5, 2]);
  expect(distinct(tune.qrandn(0, 0.2, 1))).toEqual([-1, 0, 1]);
  expect(distinct(choice([3, 1]))).toEqual([1, 3]);
});

test("the continuous primitives have their distributions", () => {
  expect(mean(draw(uniform(2, 4)))).toBeCloseTo(3, 1);
  expect(mean(draw(tune.loguniform(1e-4, 1)).map((x) => Number(x < 1e-3)))).toBeCloseTo(0.25, 1);
  const normal = draw(tune.randn(5, 0.5));
  expect([mean(normal), Math.sqrt(mean(normal.map((x) => (x - 5) ** 2)))]).toEqual([
    expect.closeTo(5, 1),
    expect.closeTo(0.5, 1),
  ]);
});

test("loguniform never leaves its bounds", () => {
  const bound = fc.double({ min: 1e-300, max: 1e300, noNaN: true });
  const holds = (a, b) =>
    draw(tune.loguniform(Math.min(a, b), Math.max(a, b)), 3).every((x) => (x - a) * Math.sign(x - b) <= 0);
  fc.assert(fc.property(bound, bound, holds), { seed: 1 });
});

test("sampleFrom sees the other parameters, wherever they stand", () => {
  const space = { half: sampleFrom(({ model }) => model.width / 2), model: { width: choice([8, 16]) } };
  for (const { half, model } of expandSpace(space, 8, 0)) expect(half * 2).toBe(model.width);
});

const loop = {};
loop.self = loop;
const hundred = gridSearch([...Array(100).keys()]);

test.each([
  [() => uniform(1, 0), "at least lower"],
  [() => uniform(0, "1"), "a finite number"],
  [() => tune.loguniform(0, 1), "above 0"],
  [() => tune.randint(2, 2), "which is excluded"],
  [() => tune.quniform(0.15, 1, 0.1), "a multiple of q"],
  [() => tune.qrandint(1, 4, 5), "No multiple of q"],
  [() => gridSearch([]), "at least one value"],
  [() => draw({ make: choice([Map]) }), 'The parameter "x/make" cannot be'],
  [() => draw(sampleFrom(({ x }) => x)), '"x" depends on itself'],
  [() => draw(choice([hundred])), "cannot be inside a value that is drawn"],
  [() => draw(loop), "may nest 64 deep"],
  [() => draw(Array(9).fill(hundred)), "A sweep may have 100000 trials"],
])("a bad space is refused: %#", (make, message) => {
  expect(make).toThrow(message);
});
