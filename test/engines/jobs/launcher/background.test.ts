import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { deepspeed, getContext, Job, report } from "torch-distributor";
import { findProgram } from "#lib/support/system/programs.js";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { cli, collect, failureOf, quiet, until, useSandbox } from "../../../helpers/sandbox.js";
import { requires } from "../../helpers/python.js";

const sandbox = useSandbox();
beforeEach(() => void vi.stubEnv("XDG_STATE_HOME", sandbox.path("state")));
// A driver exits a moment after it has written its outcome.
afterEach(() => until(() => expect(sandbox.leftovers()).toEqual([])));

const command = (...args) => sandbox.node([cli, ...args]).done;
const folderOf = (id) => sandbox.path("state/torch-distributor/jobs", id);
const listed = async () => JSON.parse((await command("jobs", "--json")).stdout);

const GATED = `import { existsSync } from "node:fs";
import { report } from "torch-distributor";
console.log("before", process.env.RANK);
await report({ step: 1 });
while (!existsSync("go"));
console.error("after", process.env.RANK);
`;

async function detach(...flags) {
  sandbox.write("train.js", GATED);
  const { stdout, ...rest } = await command("run", "--detach", ...flags, "train.js");
  expect({ stdout, ...rest }).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^[\da-f]{8}\n$/),
    stderr: "",
  });
  return stdout.trim();
}

requires(findProgram("tmux") !== undefined, "tmux")("a detached job", () => {
  test("outlives its terminal, and a new process gets all its logs and how it ended", async () => {
    sandbox.write("train.js", GATED);
    const tmux = (...args) =>
      execFileSync("tmux", ["-S", sandbox.path("tmux"), ...args], { cwd: sandbox.folder });
    const run = `${process.execPath} ${cli} run --detach --name first --nproc-per-node 2 --log-dir logs train.js`;
    tmux("new-session", "-d", `${run} > id; sleep 1000`);
    await until(() => expect(sandbox.read("id")).toMatch(/^\w{8}\n$/));
    tmux("kill-server");
    const id = sandbox.read("id").trim();
    expect(statSync(folderOf(id)).mode & 0o777).toBe(0o700);

    const following = sandbox.node([cli, "logs", "--follow", id]);
    await following.saw("before", 2);
    expect(await listed()).toMatchObject([{ id, name: "first", state: "running", command: "train.js" }]);
    await until(async () =>
      expect((await command("status", "first")).stdout).toMatch(
        /: running\n[^]*Rank 1 on .*\n.*step: 1[^]*train\.js:5:/,
      ),
    );
    sandbox.write("go", "");
    const { code, stdout, stderr } = await following.done;
    expect([code, stdout.split("\n").sort(), stderr.split("\n").sort()]).toEqual([
      0,
      ["", "[rank 0] before 0", "[rank 1] before 1"],
      ["", "[rank 0] after 0", "[rank 1] after 1"],
    ]);
    expect(await command("logs", "--rank=1", id)).toMatchObject({
      stdout: "before 1\n",
      stderr: "after 1\n",
    });
    expect((await command("results", "logs")).stdout).toMatch(new RegExp(`first \\(${id}\\) +TERMINATED`));
  });
});

test("submit() takes a function, whose events and value a later process gets", async () => {
  sandbox.write(
    "submit.js",
    `import { getContext, report, TorchDistributor } from "torch-distributor";
    class Score { constructor(value) { this.value = value; } double() { return 2 * this.value; } }
    async function train(value) {
      console.log("attempt", getContext().restartCount);
      if (getContext().restartCount === 0) throw new RangeError("once");
      await report({ loss: NaN, tokens: 5n, ...getContext().config });
      return new Score(value);
    }
    console.log(await new TorchDistributor({ maxRestarts: 1 }).submit(train, { args: [21], config: { lr: 0.1 } }));`,
  );
  const { stdout, stderr } = await sandbox.node(["submit.js"]).done;
  expect(stderr).toBe("");
  const job = await Job.attach(stdout.trim());
  const [logs, reports, restarts] = ["log", "report", "restart"].map((name) => collect(job, name));
  expect((await job.result).double()).toBe(42);
  expect(logs.filter(({ stream }) => stream === "stdout").map(({ line }) => line)).toEqual([
    "attempt 0",
    "attempt 1",
  ]);
  expect(reports).toEqual([{ rank: 0, metrics: { loss: NaN, tokens: 5n, lr: 0.1 } }]);
  expect(restarts).toMatchObject([
    { restartCount: 1, error: { cause: { name: "RangeError", message: "once" } } },
  ]);
  expect(await job.status()).toEqual({ state: "succeeded", ranks: [] });
});

test("a job that a background job starts returns an instance without what its class captures", async () => {
  sandbox.write(
    "outer.js",
    `import { TorchDistributor } from "torch-distributor";
    const cache = {};
    class Score { pending() { return cache.promise; } }
    function train() {
      cache.promise = Promise.resolve();
      return new Score();
    }
    console.log(await new TorchDistributor().run(train) instanceof Score);`,
  );
  const { stdout: id } = await command("run", "--detach", "outer.js");
  expect(await command("logs", "--follow", "--rank=0", id.trim())).toMatchObject({
    code: 0,
    stdout: "true\n",
  });
});

test("an attached job takes signals, and fails with its rank's error", async () => {
  const id = await quiet({ numProcesses: 2, framework: deepspeed() }).submit(async () => {
    process.on("SIGUSR2", () => getContext().rank === 1 && process.exit(7));
    await report({});
    await new Promise((resolve) => setTimeout(resolve, 1e9));
  });
  const job = await Job.attach(id);
  const reports = collect(job, "report");
  await until(() => expect(reports).toHaveLength(2));
  job.sendSignal("SIGUSR2");
  expect(await failureOf(job.result)).toMatchObject({ name: "TrainingError", rank: 1, exitCode: 7 });
  expect(await command("logs", "-f", id)).toMatchObject({
    code: 7,
    stderr: expect.stringContaining("Rank 1 exited with code 7"),
  });
});

test("a job is cancelled, or lost with its driver, and is pruned 30 days later", async () => {
  const [cancelled, lost] = [await detach(), await detach()];
  expect((await command("cancel", cancelled)).stderr).toContain("has ended: cancelled");
  const driver = sandbox
    .processes()
    .find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(folderOf(lost)));
  process.kill(driver, "SIGKILL");
  expect((await listed()).map(({ state }) => state)).toEqual(["cancelled", "lost"]);
  await expect((await Job.attach(lost)).result).rejects.toThrow("driver ended without an outcome");

  const age = (id, days) => {
    const time = new Date(Date.now() - days * 86_400_000);
    for (const name of [...readdirSync(folderOf(id)), "."]) utimesSync(`${folderOf(id)}/${name}`, time, time);
  };
  age(cancelled, 29);
  age(lost, 31);
  expect((await listed()).map(({ id }) => id)).toEqual([cancelled]);
});

test("bad options fail at once, and leave no job", async () => {
  sandbox.write("train.js", "");
  for (const [line, message] of [
    ["missing.js", "There is no file to run"],
    ["--env A train.js", "--env takes NAME=VALUE"],
    ["--nnodes=2 --node-rank=2 train.js", "must be below --nnodes"],
  ])
    expect(await command("run", "--detach", ...line.split(" "))).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  await expect(quiet().submit(() => {}, { nmae: "x" })).rejects.toThrow('"name"');
  expect(await listed()).toEqual([]);
  expect(await command("status", "nothing")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("No background job"),
  });
});
