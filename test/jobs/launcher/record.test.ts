import { appendFileSync, cpSync, readdirSync } from "node:fs";
import fc from "fast-check";
import { getContext, Job, report } from "torch-distributor";
import { EventReader } from "#lib/jobs/launcher/record/reader.js";
import { Recorder } from "#lib/jobs/launcher/record/recorder.js";
import { expect, test, vi } from "vitest";
import { cli, collect, failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("logDir keeps each job's reports, restarts and outcome, which `results` shows", async () => {
  const distributor = quiet({ numProcesses: 1, logDir: sandbox.path("logs"), maxRestarts: 1 });
  async function train() {
    const { config, restartCount } = getContext();
    for (const step of [100, 200]) await report({ step, loss: config.lr / step });
    if (restartCount === 0 || config.lr > 1) throw new Error("diverged");
  }
  const [good, bad] = [1, 2].map((lr) => distributor.start(train, { config: { lr } }));
  await Promise.all([good.result, failureOf(bad.result)]);

  const { stdout } = await sandbox.node([cli, "results", "logs", "--json", "--html", "page.html"]).done;
  expect(JSON.parse(stdout).sort((a, b) => a.loss - b.loss)).toMatchObject([
    { trial_id: good.id, trial_status: "TERMINATED", step: 200, loss: 0.005, training_iteration: 4 },
    { trial_id: bad.id, trial_status: "ERROR", trial_error: "Rank 0 failed with Error: diverged" },
  ]);
  expect(sandbox.read("page.html")).toContain('aria-label="loss by step"');
  const [folder] = readdirSync(sandbox.path("logs"));
  const types = sandbox
    .read("logs", folder, "events.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).type);
  expect(types).toEqual(["start", "report", "report", "restart", "notice", "start", "report", "report"]);
});

test("events read back as they were, while the file grows and after a torn line", async () => {
  const line = fc.string({ unit: "binary" });
  const metrics = fc.dictionary(
    fc.constantFrom("a", "b/c", "step"),
    fc.oneof(
      fc.double().filter((value) => !Object.is(value, -0)),
      fc.bigInt(),
      line,
    ),
  );
  const event = fc.oneof(
    fc.tuple(fc.constant("log"), fc.record({ rank: fc.nat(9), stream: fc.constant("stdout"), line })),
    fc.tuple(fc.constant("report"), fc.record({ rank: fc.nat(9), metrics })),
  );
  const long = ["log", { rank: 0, stream: "stderr", line: "é".repeat(400_000) }];
  const batches = [...fc.sample(fc.array(event), { seed: 1, numRuns: 20 }), [long]];
  const [reader, read] = [new EventReader(sandbox.folder), []];
  for (const batch of batches) {
    const recorder = new Recorder({ folder: sandbox.folder, withLogs: true }, (notice) =>
      expect.fail(notice),
    );
    await recorder.open({ id: "0", command: "", time: 0 });
    for (const [name, value] of batch) recorder.add(name, value);
    recorder.close({ state: "cancelled", time: 0 });
    appendFileSync(sandbox.path("events.jsonl"), '{"type":"log","li');
    await reader.emitNew((...event) => read.push(event));
  }
  expect(read).toEqual(batches.flat());
});

test("a background job of version 1 opens whole, and a later version is refused", async () => {
  const folder = sandbox.path("torch-distributor/jobs/0000abcd");
  cpSync(new URL("fixtures/record-1", import.meta.url), folder, { recursive: true });
  vi.stubEnv("XDG_STATE_HOME", sandbox.folder);
  const job = await Job.attach("fixture");
  const [logs, reports, restarts] = ["log", "report", "restart"].map((name) => collect(job, name));
  expect(await job.result).toEqual({ accuracy: 0.5, seen: new Map([["cats", 2n]]) });
  expect(logs.map(({ line }) => line)).toEqual(["attempt 0", "attempt 1"]);
  expect(reports).toEqual([{ rank: 0, metrics: { step: 10, loss: NaN, tokens: 5n } }]);
  expect(restarts).toMatchObject([{ restartCount: 1, error: { exitCode: 3 } }]);

  sandbox.write("torch-distributor/jobs/0000abcd/job.json", '{ "version": 2 }');
  await expect(Job.attach("0000abcd")).rejects.toThrow("Upgrade torch-distributor");
});
