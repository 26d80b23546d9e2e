import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { planSlots } from "#lib/tune/running/slots.js";
import { getCheckpoint, getContext, report, TrainingError } from "torch-distributor";
import { ASHAScheduler, gridSearch, ResultGrid, sampleFrom, Tuner } from "torch-distributor/tune";
import { useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();
const tuner = (trainable, options) =>
  new Tuner(trainable, { storagePath: sandbox.path("runs"), verbose: false, ...options });
const column = (result, key) => result.history.map((report) => report[key]);

test("a trial has many ranks, only rank 0's reports count, and its files are Ray's", async () => {
  const runs = sandbox.path("runs/a");
  const train = async (config) => {
    const { rank, worldSize } = getContext();
    await report({ eval: { loss: NaN }, rank, worldSize, date: "mine" });
    const trial = readdirSync(runs).find((name) => name.startsWith("train_"));
    return {
      wasOnDisk: readFileSync(join(runs, trial, "result.json"), "utf8").includes("NaN"),
      note: config.note,
    };
  };
  const paramSpace = { note: "=a/b", model: { clip: Infinity } };
  const grid = await tuner(train, { name: "a", paramSpace, distributor: { numProcesses: 2 } }).fit();

  const [{ history, path, trialId, metrics }] = grid;
  expect(history).toMatchObject([
    { eval: { loss: NaN }, rank: 0, worldSize: 2, date: "mine", training_iteration: 1, done: false },
    { wasOnDisk: true, training_iteration: 2, done: true, trial_id: trialId, config: paramSpace },
  ]);
  expect(metrics).toEqual(history[1]);
  expect(basename(path)).toMatch(/^train_[\da-f]{5}_00000_0_model_clip=Infinity,note==a_b_\d{4}-\d\d-\d\d_/);
  expect(readFileSync(join(path, "params.json"), "utf8")).toContain('"clip": Infinity');
  expect(readFileSync(join(path, "progress.csv"), "utf8")).toMatch(
    /^eval\/loss,rank,.*,wasOnDisk,note\nNaN,0,.*,,\n,,.*,true,'=a\/b\n$/,
  );
  expect([...(await ResultGrid.load(runs))]).toEqual([...grid]);
  await expect(tuner(train, { name: "a" }).fit()).rejects.toThrow("already holds a sweep");
});

test("a trial that throws or is killed is an errored result, and no more run at once than are allowed", async () => {
  const file = sandbox.write(
    "train.js",
    `import { mkdirSync, rmdirSync } from "node:fs";
     import { getContext, report } from "torch-distributor";
     const { fate } = getContext().config;
     mkdirSync("seat");
     await report({ fate });
     await new Promise((resolve) => setTimeout(resolve, 100));
     rmdirSync("seat");
     if (fate === "throws") throw new RangeError("too wide");
     if (fate === "killed") process.kill(process.pid, "SIGKILL");`,
  );
  const paramSpace = { fate: gridSearch(["throws", "killed", "lives"]) };
  const grid = await tuner(file, {
    paramSpace,
    maxConcurrentTrials: 1,
    distributor: { cwd: sandbox.folder, stdio: "silent" },
  }).fit();

  expect([...grid].map(({ metrics, status }) => `${String(metrics.fate)} ${status}`)).toEqual([
    "throws ERROR",
    "killed ERROR",
    "lives TERMINATED",
  ]);
  expect(grid.errors[0]).toBeInstanceOf(TrainingError);
  for (const { errors } of [grid, await ResultGrid.load(grid.experimentPath)])
    expect(errors).toMatchObject([
      { cause: { name: "RangeError", message: "too wide" } },
      { signal: "SIGKILL" },
    ]);
  expect(readFileSync(join(grid[0].path, "error.txt"), "utf8")).toMatch(
    /^Failure # 1 .*too wide.*train\.js/s,
  );
});

test("trials do run side by side", async () => {
  const meeting = sandbox.path("meeting");
  const meet = ({ me }) => {
    mkdirSync(join(meeting, me), { recursive: true });
    while (readdirSync(meeting).length < 2) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  };
  const grid = await tuner(meet, {
    paramSpace: { me: gridSearch(["a", "b"]) },
    maxConcurrentTrials: 2,
  }).fit();
  expect(grid.numTerminated).toBe(2);
});

test("ASHA and stop conditions end trials that would never end or yield", async () => {
  const train = ({ loss, speed }) => {
    for (let step = 1; ; step++) void report({ eval: { loss, seen: step * speed } });
  };
  const grid = await tuner(train, {
    paramSpace: { loss: gridSearch([2, 3, 1]), speed: sampleFrom(({ loss }) => (loss === 1 ? 10 : 1)) },
    metric: "eval/loss",
    mode: "min",
    scheduler: new ASHAScheduler({ maxT: 6, gracePeriod: 2 }),
    stop: { "eval/seen": 30 },
    maxConcurrentTrials: 1,
  }).fit();
  expect([...grid].map(({ history }) => history.length)).toEqual([6, 2, 3]);
  expect(column(grid[2], "done")).toEqual([false, false, true]);
  expect([grid.numTerminated, grid.getBestResult().config.loss]).toEqual([3, 1]);
});

test("an async stop function is awaited", async () => {
  const train = async () => {
    for (const step of [1, 2, 3]) await report({ step });
  };
  const [result] = await tuner(train, { stop: async (_id, { step }) => step === 2 }).fit();
  expect(column(result, "done")).toEqual([false, true]);
});

test("a failed trial resumes from its checkpoint, and the best checkpoints are kept", async () => {
  const [scratch, failures] = [sandbox.path("scratch"), sandbox.path("failures")];
  const train = async () => {
    const latest = getCheckpoint();
    mkdirSync(scratch, { recursive: true });
    for (let step = latest ? Number(readFileSync(join(latest, "step"), "utf8")) + 1 : 1; step <= 5; step++) {
      writeFileSync(join(scratch, "step"), String(step));
      await report({ step, loss: Math.abs(step - 2) }, { checkpoint: step === 3 ? undefined : scratch });
      if (step === 3 && mkdirSync(join(failures, String(getContext().restartCount)), { recursive: true }))
        throw new Error("flaky");
    }
  };
  const checkpointConfig = { numToKeep: 1, checkpointScoreAttribute: "loss", checkpointScoreOrder: "min" };
  const distributor = { maxRestarts: 1, stdio: "silent" };
  const [result] = await tuner(train, {
    maxFailures: 1,
    checkpointConfig,
    distributor,
    metric: "loss",
    mode: "min",
  }).fit();

  expect(result.error).toBeUndefined();
  expect(column(result, "step")).toEqual([1, 2, 3, 3, 3, 4, 5]);
  expect(column(result, "training_iteration")).toEqual(column(result, "step"));
  const stepOf = (checkpoint) => readFileSync(join(checkpoint, "step"), "utf8");
  expect([result.getBestCheckpoint(), result.checkpoint].map(stepOf)).toEqual(["2", "5"]);
  expect(readdirSync(result.path).filter((name) => name.startsWith("checkpoint_"))).toHaveLength(2);
});

test("a fault of the sweep itself rejects fit(), and blames no trial", async () => {
  const mistake = new Error("a bug in stop");
  const stop = () => {
    throw mistake;
  };
  await expect(
    tuner(() => report({}), { name: "a", numSamples: 2, maxConcurrentTrials: 1, stop }).fit(),
  ).rejects.toBe(mistake);
  expect([...(await ResultGrid.load(sandbox.path("runs/a")))].map(({ status }) => status)).toEqual([
    "RUNNING",
    "PENDING",
  ]);
  await expect(Tuner.restore(sandbox.path("runs/a"), () => {}).fit()).rejects.toThrow(
    "Pass stop to Tuner.restore() again",
  );
});

test("mistakes are refused before anything is written", async () => {
  expect(() => tuner("a.js", { num_samples: 2 })).toThrow('Did you mean "numSamples"');
  expect(() => tuner("a.js", { name: "../a" })).toThrow("without a slash");
  expect(() => tuner("a.js", { stop: { loss: "low" } })).toThrow("Expected stop");
  expect(() => tuner("a.js", { scheduler: new ASHAScheduler() })).toThrow("needs a metric and a mode");
  expect(() => tuner("a.js", { distributor: { storagePath: "x" } })).toThrow("to the Tuner itself");
  expect(() => Tuner.restore(sandbox.folder, "a.js")).toThrow("There is no sweep in");
  await expect(tuner("absent.js").fit()).rejects.toThrow("There is no file to run");
  expect(existsSync(sandbox.path("runs"))).toBe(false);
});

test("a trial's clocks leave out the time before its ranks start, as a stand-in nvidia-smi marks it", async () => {
  const log = sandbox.path("asked");
  sandbox.write("bin/nvidia-smi", `#!/bin/sh\ndate +%s%3N > ${log}`);
  const env = { PATH: `${sandbox.path("bin")}:${process.env.PATH}` };
  let reportedAt;
  const stop = () => void (reportedAt = Date.now());
  const [{ metrics }] = await tuner(() => report({}), { stop, distributor: { env } }).fit();
  expect(1000 * metrics.time_total_s).toBeLessThanOrEqual(reportedAt - Number(sandbox.read("asked")) + 1);
});

test("trials that run at once get GPUs of their own, by a stand-in nvidia-smi", async () => {
  const listing = [0, 1, 2, 3, 4].map((index) => `echo "GPU ${index}: Stand-in"`);
  sandbox.write("bin/nvidia-smi", ["#!/bin/sh", ...listing].join("\n"));
  const options = { numProcesses: 2, env: { PATH: sandbox.path("bin"), CUDA_VISIBLE_DEVICES: "4,3,1,0,2" } };
  const devices = async (limit) =>
    (await planSlots(options, 9, limit)).map(({ env }) => env.CUDA_VISIBLE_DEVICES);
  expect(await devices()).toEqual(["4,3", "1,0"]);
  expect(await devices(3)).toEqual(["4,3", "1,0", "4,3"]);
});
