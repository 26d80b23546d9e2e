import { inspect } from "node:util";
import { expect, test } from "vitest";
import { ResultGrid } from "torch-distributor/tune";
import { useSandbox } from "../helpers/sandbox.js";
import { losses, storeSweep } from "./helpers/stored.js";

const sandbox = useSandbox();
const gridOf = (...trials) => storeSweep(sandbox.path("sweep"), trials, { metric: "eval/loss", mode: "min" });
const repeat = (count, value) => Array(count).fill(value);

test("each scope has its own winner", async () => {
  const grid = await gridOf(
    losses(...repeat(11, 5), 1),
    losses(-9, ...repeat(11, 9)),
    losses(-8, -8, ...repeat(10, 5)),
    losses(...repeat(7, 9), ...repeat(5, 2)),
    losses(9, 9, ...repeat(10, 3)),
  );
  const winners = ["last", "all", "avg", "last-5-avg", "last-10-avg"].map((scope) =>
    grid.getBestResult({ scope }),
  );
  expect(winners).toEqual([...grid]);
  expect(grid.getBestResult()).toBe(grid[0]);
  expect(grid.getBestResult({ mode: "max" })).toBe(grid[1]);
});

test("the earliest wins a tie, a failed trial can win, and a last report may lack the metric", async () => {
  const failed = { reports: [{ "eval/loss": 1 }, { other: 0 }], error: "boom" };
  const grid = await gridOf({}, losses("0"), failed, losses(true));
  expect(grid.getBestResult().trialId).toBe("t2");
});

test("NaN and infinite scores are left out, unless that is turned off", async () => {
  const grid = await gridOf(losses(2), losses(1, NaN), losses(-Infinity));
  expect(grid.getBestResult().trialId).toBe("t0");
  expect(grid.getBestResult({ filterNanAndInf: false }).trialId).toBe("t2");
  const nanFirst = await gridOf(losses(NaN), losses(Infinity));
  expect(nanFirst.getBestResult({ filterNanAndInf: false }).trialId).toBe("t0");
  expect(() => nanFirst.getBestResult()).toThrow("Pass filterNanAndInf: false");
});

test('the scope "all" remembers what came before a NaN', async () => {
  expect((await gridOf(losses(2), losses(1, NaN, 9))).getBestResult({ scope: "all" }).trialId).toBe("t1");
});

test("a single trial wins whatever is asked", async () => {
  expect((await gridOf({ error: "boom" })).getBestResult({ metric: "absent", scope: "odd" }).trialId).toBe(
    "t0",
  );
});

test("errors say what to pass", async () => {
  const grid = await storeSweep(sandbox.path("sweep"), [losses(1), { error: "boom" }]);
  expect(() => grid.getBestResult()).toThrow("needs a metric and a mode. Pass {");
  expect(() => grid.getBestResult({ metric: "loss", mode: "min" })).toThrow(
    'Did you mean "eval/loss"? 1 of 2 trials failed. The first: boom',
  );
  expect(() => grid.getBestResult({ metric: "loss", mode: "min", scope: "best" })).toThrow('"last-5-avg"');
  expect(() => grid.getBestResult({ filter_nan_and_inf: true })).toThrow('"filterNanAndInf"');
  expect(() => grid.getDataframe({ filterMode: "min" })).toThrow("filterMetric");
  expect(() => grid[0].getBestCheckpoint({ metric: "loss", mode: "min" })).toThrow("has no checkpoint");
  await expect(ResultGrid.load(sandbox.path("absent"))).rejects.toThrow("There is no folder");
  for (const near of [sandbox.folder, grid[0].path])
    await expect(ResultGrid.load(near)).rejects.toThrow(`Did you mean ${grid.experimentPath}?`);
});

test("a metric that was reported as text is named as such", async () => {
  const grid = await storeSweep(sandbox.path("sweep"), [losses("0.25"), losses("0.50")]);
  expect(() => grid.getBestResult({ metric: "eval/loss", mode: "min" })).toThrow("It was reported as text");
});

test("a parameter that shares its name with a metric gets a heading of its own", async () => {
  const grid = await storeSweep(sandbox.path("sweep"), [{ config: { lr: 1 }, reports: [{ lr: 0.5 }] }]);
  expect(inspect(grid)).toMatch(/status +config\/lr +iter +time \(s\) +lr\n/);
});

test("the data frame has a flat row for each trial that reported", async () => {
  const grid = await gridOf({ ...losses(NaN, 1, 1, 3), config: { model: { sizes: [1, 2] } } }, {});
  const row = { trial_id: "t0", logdir: "t0", "config/model/sizes": [1, 2] };
  expect(grid.getDataframe()).toEqual([{ ...row, "eval/loss": 3, training_iteration: 4 }]);
  expect(grid.getDataframe({ filterMetric: "eval/loss", filterMode: "min" })).toEqual([
    { ...row, "eval/loss": 1, training_iteration: 2 },
  ]);
  expect(grid.getDataframe({ filterMetric: "absent", filterMode: "min" })).toEqual(grid.getDataframe());
});

test("a grid counts, indexes and prints its trials", async () => {
  const grid = await gridOf(
    { ...losses(0.123456789), config: { lr: 0.1, same: 1 } },
    { config: { lr: "a\nb", same: 1 }, error: "boom" },
  );
  expect(grid).toMatchObject({ length: 2, numErrors: 1, numTerminated: 1, errors: [new Error("boom")] });
  expect([grid.at(-1), grid.at(2)]).toEqual([grid[1], undefined]);
  expect(inspect(grid).split("\n")).toEqual([
    `ResultGrid of 2 trials: 1 terminated, 1 failed, in ${grid.experimentPath}`,
    "trial  status        lr  iter  time (s)  eval/loss",
    "t0     TERMINATED   0.1     1              0.12346",
    "t1     ERROR       a\\nb",
  ]);
  expect(inspect(grid[0])).toMatch(/^Result {\n  trialId: 't0',.*'eval\/loss': 0.123456789/s);
});
