import { appendFileSync, cpSync, readdirSync, utimesSync } from "node:fs";
import { basename } from "node:path";
import { toLine } from "#lib/support/records/json-files.js";
import { lockFolder } from "#lib/support/records/lock.js";
import { expect, test } from "vitest";
import { selectCheckpoints } from "#lib/jobs/checkpoints/retention.js";
import { csvLines } from "#lib/tune/storage/csv.js";
import { ResultGrid, Tuner } from "torch-distributor/tune";
import { useSandbox } from "../helpers/sandbox.js";
import { losses, storeSweep } from "./helpers/stored.js";

const sandbox = useSandbox();

test("text stays text in a CSV", () => {
  const line = csvLines([["=1+1", " @x", "-2", -2, NaN, 'a,"b"\n', "a;=b", [1, 2], null]]);
  expect(line).toBe(`'=1+1,' @x,'-2,-2,NaN,"a,""b""\n","a;=b","[1,2]",\n`);
  const others = csvLines([["＝1", "\t=1", "a\rb", -Infinity, -(2n ** 64n), true, { a: NaN }]]);
  expect(others).toBe(`'＝1,"'\t=1","a\rb",-Infinity,-18446744073709551616,true,"{""a"":NaN}"\n`);
});

test("the best checkpoints are kept, and the latest", () => {
  const checkpoints = [3, NaN, 1, 1, undefined, 2].map((loss, index) => [index, { loss }]);
  const kept = (config) =>
    selectCheckpoints(checkpoints, config, ([, report], metric) => report[metric]).map(([index]) => index);
  expect(kept({})).toEqual([0, 1, 2, 3, 4, 5]);
  expect(kept({ numToKeep: 2 })).toEqual([4, 5]);
  expect(kept({ numToKeep: 2, checkpointScoreAttribute: "loss" })).toEqual([0, 5]);
  expect(kept({ numToKeep: 1, checkpointScoreAttribute: "loss", checkpointScoreOrder: "min" })).toEqual([
    3, 5,
  ]);
});

test("a lock holds its own folder, not a copy, and another host's holds until it is stale", () => {
  const [folder, copy] = [sandbox.path("tmp"), sandbox.path("copy")];
  const lock = lockFolder(folder, "sweep");
  expect(() => lockFolder(folder, "sweep")).toThrow(`in process ${process.pid}`);
  cpSync(folder, copy, { recursive: true });
  lockFolder(copy, "sweep")[Symbol.dispose]();
  lock[Symbol.dispose]();

  const foreign = sandbox.write("copy/.lock-elsewhere-1-1-1-a", "");
  expect(() => lockFolder(copy, "sweep")).toThrow("on another host");
  utimesSync(foreign, 0, 0);
  lockFolder(copy, "sweep")[Symbol.dispose]();
  expect(readdirSync(copy)).toEqual([]);
});

test("a sweep that version 1 stored opens, and goes on", async () => {
  cpSync(new URL("fixtures/version-1", import.meta.url), sandbox.path("old"), { recursive: true });
  const before = await ResultGrid.load(sandbox.path("old"));
  expect([...before].map(({ status }) => status)).toEqual(["TERMINATED", "ERROR", "RUNNING"]);
  expect(before.getBestResult()).toMatchObject({
    config: { model: { width: 1 } },
    metrics: { eval: { loss: 0.5 } },
  });
  expect(before.errors[0]).toMatchObject({ reason: "failed", rank: 0, cause: { message: "too wide" } });
  expect(basename(before[2].checkpoint)).toBe("checkpoint_000000");

  const after = await Tuner.restore(sandbox.path("old"), () => ({ eval: { loss: 0 } }), {
    verbose: false,
  }).fit();
  expect(after.getBestResult().history.map((report) => report.training_iteration)).toEqual([1, 2]);
  expect(after.getBestResult().config).toEqual(before[2].config);
});

test("a state of a later version, or one that points outside its folder, is refused", async () => {
  const { experimentPath } = await storeSweep(sandbox.path("sweep"), [losses(1)]);
  appendFileSync(sandbox.path("sweep/sweep.jsonl"), toLine({ id: "t0", folder: "../t0" }));
  await expect(ResultGrid.load(experimentPath)).rejects.toThrow("'t0': its folder cannot be '../t0'");
  sandbox.write("sweep/sweep.jsonl", toLine({ version: 2 }));
  await expect(ResultGrid.load(experimentPath)).rejects.toThrow("Upgrade torch-distributor");
});
