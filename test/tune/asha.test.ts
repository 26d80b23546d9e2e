import { expect, test } from "vitest";
import { Rungs } from "#lib/tune/asha.js";
import { ASHAScheduler } from "torch-distributor/tune";

function ladder(options, mode = "max") {
  const rungs = new Rungs(new ASHAScheduler(options), { metric: "eval/score", mode, seed: 0 });
  return (trial, time, score) => rungs.record(trial, { training_iteration: time, eval: { score } });
}

test("a trial stops if it is strictly behind the cutoff of those that came before", () => {
  const scores = [4, 4, 8, 5.9, NaN, 7];
  const [max, min] = [ladder({}), ladder({}, "min")];
  expect(scores.map((score, trial) => max(trial, 1, score))).toEqual([
    false,
    false,
    false,
    true,
    false,
    false,
  ]);
  expect(scores.map((score, trial) => min(trial, 1, -score))).toEqual([
    false,
    false,
    false,
    true,
    false,
    false,
  ]);
});

test("trials are judged once at each rung, and all stop at maxT", () => {
  const stops = ladder({ gracePeriod: 2, reductionFactor: 3, maxT: 8 });
  const times = [1, 2, 3, 4, 5, 6, 7, 8];
  expect(times.filter((time) => stops(0, time, 1))).toEqual([8]);
  expect(times.filter((time) => stops(1, time, 0))).toEqual([2, 6, 8]);
  expect(stops(2, 9, undefined)).toBe(false);
});

test("a second bracket spares about 1 / (1 + e) of the trials at the first rung", () => {
  const stops = ladder({ brackets: 2 });
  const spared = Array.from({ length: 400 }, (_, trial) => !stops(trial, 1, -trial)).filter(Boolean);
  expect(spared.length / 400).toBeCloseTo(1 / (1 + Math.E), 1);
});

test.each([
  [{ max_t: 3 }, 'Did you mean "maxT"'],
  [{ maxT: 2, gracePeriod: 3 }, "at least gracePeriod"],
  [{ reductionFactor: 1 }, "above 1"],
  [{ reductionFactor: 1.000001 }, "large enough"],
  [{ mode: "best" }, '"min", "max"'],
])("%j is refused", (options, message) => {
  expect(() => new ASHAScheduler(options)).toThrow(message);
});
