import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { ones } from "torch-distributor/torch";
import { collect, failureOf, quiet, stateOf, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("each rank's report is an event on the job and on its distributor", async () => {
  const metrics = { loss: NaN, best: -Infinity, tokens: 2n ** 60n, eval: { curve: [1, 2] }, note: "é\n" };
  const distributor = quiet();
  const job = distributor.start(() => report(metrics));
  const [onJob, onDistributor] = [collect(job, "report"), collect(distributor, "report")];
  await job.result;
  expect(onJob.toSorted((a, b) => a.rank - b.rank)).toEqual([0, 1].map((rank) => ({ rank, metrics })));
  expect(onDistributor).toEqual(onJob);
});

test("reports that are not awaited all arrive, from a loop that never yields and is then killed", async () => {
  const job = quiet({ numProcesses: 1 }).start(() => {
    for (let step = 0; step < 2000; step++) void report({ step });
    process.kill(process.pid, "SIGKILL");
  });
  const reports = collect(job, "report");
  await failureOf(job.result);
  expect(reports.map(({ metrics }) => metrics.step)).toEqual([...Array(2000).keys()]);
});

test("every rank finds the job's config in its context, however long it is", async () => {
  const config = { lr: NaN, tokens: 2n ** 60n, model: { prompt: "é".repeat(200_000) } };
  const job = quiet().start(() => report(getContext().config), { config });
  const reports = collect(job, "report");
  await job.result;
  expect(reports.map(({ metrics }) => metrics)).toEqual([config, config]);
  expect(() => quiet().start(() => {}, { config: { model: Map } })).toThrow("A config may hold");
});

test("report() returns only once onReport has settled, and a failure there ends the job", async () => {
  const [saved, full] = [sandbox.path("saved"), new Error("disk full")];
  const steps = [];
  const onReport = async ({ metrics }) => {
    if (steps.push(metrics) === 2) throw full;
    await sleep(200);
    writeFileSync(saved, "yes");
  };
  const train = async () => {
    process.on("SIGTERM", () => {});
    await report({});
    const refusal = await report({ saved: readFileSync(saved, "utf8") }).catch((error) => error.message);
    await report({ refusal });
  };
  await expect(quiet({ numProcesses: 1 }).start(train, { onReport }).result).rejects.toBe(full);
  expect(steps).toEqual([{}, { saved: "yes" }, { refusal: "The driver failed to take this report." }]);
});

test("a report that fails is logged at once, though it is not awaited and the loop never yields", async () => {
  const job = quiet({ numProcesses: 1 }).start(() => {
    for (let epoch = 0; epoch < 3; epoch++) void report({ epoch }, { checkpoint: "/no/such/folder" });
    void report({ a: 1, b: ones(2) });
    console.error("still training");
    for (;;);
  });
  const logs = collect(job, "log");
  await until(() => expect(logs.at(-1).line).toBe("still training"));
  job.cancel();
  await failureOf(job.result);
  expect(logs.map(({ line }) => line)).toEqual([
    expect.stringMatching(/report\(\) failed: The checkpoint "\/no\/such\/folder" was not committed/),
    expect.stringMatching(/report\(\) failed: The metric "b" cannot be reported/),
    "still training",
  ]);
});

test("a worker thread can report", async () => {
  const file = sandbox.write(
    "thread.js",
    `import { report } from "torch-distributor"; await report({ from: "thread" });`,
  );
  const job = quiet({ numProcesses: 1 }).start(
    () => new Promise((resolve) => new Worker(file).on("exit", resolve)),
  );
  const reports = collect(job, "report");
  expect(await job.result).toBe(0);
  expect(reports).toEqual([{ rank: 0, metrics: { from: "thread" } }]);
});

test("a bad report is an error in the rank, and the last good checkpoint stays", async () => {
  const good = sandbox.write("good/weights", "1").replace("/weights", "");
  symlinkSync("nowhere", sandbox.write("broken/a", "").replace(/a$/, "link"));
  const options = { cwd: sandbox.folder, storagePath: sandbox.path("kept") };
  const [first, second] = await quiet(options).runAll(async () => {
    const refusal = (...args) => report(...args).catch((error) => error.message);
    if (getContext().rank === 1) return refusal({}, { checkpoint: good });
    await report({}, { checkpoint: good });
    const checkpoints = ["missing", "good/weights", "broken", "."];
    return Promise.all([
      refusal(0.5),
      refusal({ seen: new Set() }),
      ...checkpoints.map((checkpoint) => refusal({}, { checkpoint })),
    ]);
  });
  expect(second).toContain("Only rank 0 may report a checkpoint, but rank 1 passed one.");
  const reasons = [
    "an object",
    '"seen" cannot',
    "must be a folder",
    "must be a folder",
    "link",
    "the storage folder",
  ];
  expect(first).toEqual(reasons.map((reason) => expect.stringContaining(reason)));
  expect(readdirSync(sandbox.path("kept"))).toEqual([".checkpoints.json", "checkpoint_000000"]);
});

async function countTo(last, folder, failAt) {
  const checkpoint = getCheckpoint();
  const first = checkpoint ? Number(readFileSync(join(checkpoint, "state/step"), "utf8")) + 1 : 0;
  for (let step = first; step <= last; step++) {
    mkdirSync(join(folder, "state"), { recursive: true });
    writeFileSync(join(folder, "state/step"), String(step));
    void report({ step }, { checkpoint: folder });
    rmSync(folder, { recursive: true });
    if (step === failAt) process.kill(process.pid, "SIGKILL");
  }
  return { first, restartCount: getContext().restartCount };
}

test("a restart resumes from the latest checkpoint", async () => {
  const distributor = quiet({ numProcesses: 1, maxRestarts: 1 });
  const reports = collect(distributor, "report");
  expect(await distributor.run(countTo, 7, sandbox.path("work"), 5)).toMatchObject({
    first: 6,
    restartCount: 1,
  });
  expect(reports.map(({ metrics }) => metrics.step)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
});

test("storagePath keeps every checkpoint, and a later job goes on from them", async () => {
  const distributor = quiet({ numProcesses: 1, storagePath: sandbox.path("kept") });
  const reports = collect(distributor, "report");
  await distributor.run(countTo, 3, sandbox.path("work"));
  expect(await distributor.run(countTo, 4, sandbox.path("work"))).toMatchObject({
    first: 4,
    restartCount: 0,
  });
  expect(reports.map(({ checkpoint }) => readFileSync(join(checkpoint, "state/step"), "utf8")).join()).toBe(
    "0,1,2,3,4",
  );
});

test("a job goes on from a storage folder of version 1", async () => {
  const storagePath = sandbox.path("kept");
  cpSync(new URL("fixtures/version-1", import.meta.url), storagePath, { recursive: true });
  const { first } = await quiet({ numProcesses: 1, storagePath }).run(countTo, 2, sandbox.path("work"));
  expect(first).toBe(2);
  expect(readdirSync(storagePath)).toEqual([
    ".checkpoints.json",
    "checkpoint_000000",
    "checkpoint_000001",
    "checkpoint_000002",
  ]);
});

test("killing the agent in the middle of commits leaves only whole checkpoints", async () => {
  const [work, storagePath] = [sandbox.path("work"), sandbox.path("kept")];
  const names = Array.from({ length: 20 }, (_, index) => `shard-${index}`).sort();
  const distributor = quiet({ numProcesses: 1, storagePath });
  const job = distributor.start(() => {
    mkdirSync(work);
    for (let step = 0; ; step++) {
      for (const name of names) writeFileSync(join(work, name), String(step));
      void report({ agent: process.ppid }, { checkpoint: work });
    }
  });
  const reports = collect(job, "report");
  await until(() => expect(reports.length).toBeGreaterThan(1));
  const { agent } = reports[0].metrics;
  const drafts = () => readdirSync(storagePath).filter((name) => name.startsWith(".draft-"));
  const isHalfCopied = (draft) => {
    const { length } = readdirSync(join(storagePath, draft), { recursive: true });
    return length > 2 && length < names.length;
  };
  for (;;) {
    process.kill(agent, "SIGSTOP");
    await until(() => expect(stateOf(agent)).toBe("T"));
    if (drafts().some(isHalfCopied)) break;
    process.kill(agent, "SIGCONT");
    await nextTurn();
  }
  process.kill(agent, "SIGKILL");
  await failureOf(job.result);
  expect(drafts()).toHaveLength(1);

  const committed = readdirSync(storagePath).filter((name) => name.startsWith("checkpoint_"));
  expect(committed.length).toBeGreaterThanOrEqual(reports.length);
  for (const [step, checkpoint] of committed.entries()) {
    expect(names.map((name) => sandbox.read("kept", checkpoint, name))).toEqual(
      names.map(() => String(step)),
    );
  }
  await distributor.run(() => report({}, { checkpoint: getCheckpoint() }));
  expect(readdirSync(storagePath)).toHaveLength(committed.length + 2);
});
