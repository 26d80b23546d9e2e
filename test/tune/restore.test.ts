import { appendFileSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCheckpoint, report } from "torch-distributor";
import { gridSearch, ResultGrid, Tuner } from "torch-distributor/tune";
import { until, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();
const steps = (grid) => [...grid].map(({ history }) => history.map((report) => report.training_iteration));

const TRAIN = `
  import * as fs from "node:fs";
  import { getCheckpoint, getContext, report } from "torch-distributor";
  const { loss } = getContext().config;
  const latest = getCheckpoint();
  fs.mkdirSync("scratch", { recursive: true });
  for (let step = latest ? Number(fs.readFileSync(latest + "/step")) + 1 : 1; step <= 3; step++) {
    fs.appendFileSync("work", loss + ":" + step + " ");
    fs.writeFileSync("scratch/step", String(step));
    await report({ loss }, { checkpoint: "scratch" });
    if (loss === 1 && step === 2 && !latest) {
      console.log("stuck");
      await new Promise(() => setInterval(() => {}, 1000));
    }
  }`;

const DRIVER = `
  import { ASHAScheduler, gridSearch, Tuner } from "torch-distributor/tune";
  await new Tuner("train.js", {
    paramSpace: { loss: gridSearch([2, 1, 3]) }, metric: "loss", mode: "min", scheduler: new ASHAScheduler(),
    maxConcurrentTrials: 1, name: "first",
  }).fit();`;

test("after SIGKILL, a move and torn lines, a sweep goes on from where it was", async () => {
  const file = sandbox.write("train.js", TRAIN);
  const options = { verbose: false, distributor: { cwd: sandbox.folder } };
  const driver = sandbox.node([sandbox.write("driver.js", DRIVER)]);
  await driver.saw("_00001 rank 0] stuck");
  await expect(Tuner.restore(sandbox.path("runs/first"), file, options).fit()).rejects.toThrow(
    `in process ${driver.child.pid}`,
  );
  driver.child.kill("SIGKILL");
  await until(() => expect(sandbox.leftovers()).toEqual([]));

  const moved = sandbox.path("moved");
  renameSync(sandbox.path("runs/first"), moved);
  const before = await ResultGrid.load(moved);
  expect(steps(before)).toEqual([[1, 2, 3], [1, 2], []]);
  // What a kill in the middle of the next report would have left.
  mkdirSync(join(before[1].path, "checkpoint_000002"));
  appendFileSync(join(before[1].path, "result.json"), '{"loss":1,"checkpoint_dir_na');
  appendFileSync(join(moved, "sweep.jsonl"), '{"id":"');

  const grid = await Tuner.restore(moved, file, options).fit();
  expect(sandbox.read("work")).toBe("2:1 2:2 2:3 1:1 1:2 1:3 3:1 ");
  // Only the scores from before the kill can have stopped the last trial.
  expect(steps(grid)).toEqual([[1, 2, 3], [1, 2, 3], [1]]);
  expect([grid.numTerminated, grid.getBestResult().config.loss]).toEqual([3, 1]);
  expect(steps(await Tuner.restore(moved, file, options).fit())).toEqual(steps(grid));
});

test("a failed trial stays failed, resumes or starts afresh, as asked", async () => {
  const [path, checkpoint] = [sandbox.path("a"), sandbox.path("saved")];
  mkdirSync(checkpoint);
  const train = async () => {
    await report({ resumed: getCheckpoint() !== undefined }, { checkpoint });
    throw new Error("boom");
  };
  const restored = async (options) => {
    const [result] = await Tuner.restore(path, train, { verbose: false, ...options }).fit();
    return result.history.map(({ resumed }) => resumed);
  };
  await new Tuner(train, {
    storagePath: sandbox.folder,
    name: "a",
    verbose: false,
    distributor: { stdio: "silent" },
  }).fit();
  expect(await restored({})).toEqual([false]);
  expect(await restored({ resumeErrored: true, restartErrored: true })).toEqual([false, true]);
  expect(await restored({ restartErrored: true })).toEqual([false]);
});

test("a signal ends a sweep, whose options can be given again but not changed, and whose secrets are not stored", async () => {
  const [path, controller] = [sandbox.path("a"), new AbortController()];
  const options = {
    storagePath: sandbox.folder,
    name: "a",
    paramSpace: { x: gridSearch([1, 2]) },
    maxConcurrentTrials: 1,
    verbose: false,
    distributor: { env: { TOKEN: "hunter2" } },
  };
  const train = () => report({}).then(() => new Promise(() => setInterval(() => {}, 1000)));
  const stop = () => controller.abort();
  await expect(new Tuner(train, { ...options, stop, signal: controller.signal }).fit()).rejects.toMatchObject(
    { reason: "aborted" },
  );
  expect(sandbox.read("a/sweep.jsonl")).not.toContain("hunter2");
  expect([Tuner.canRestore(path), Tuner.canRestore(sandbox.folder)]).toEqual([true, false]);

  const restore = (changes) => Tuner.restore(path, train, { ...options, stop, ...changes }).fit();
  await expect(restore({ distributor: undefined })).rejects.toThrow(
    "Pass distributor to Tuner.restore() again",
  );
  await expect(restore({ paramSpace: { x: gridSearch([1, 3]) } })).rejects.toThrow(
    "cannot change its paramSpace",
  );
  await expect(restore({ numSamples: 2 })).rejects.toThrow("cannot change its numSamples from 1");
  const grid = await restore({ resumeUnfinished: false });
  expect([grid.numTerminated, steps(grid)]).toEqual([2, [[1], []]]);
});
