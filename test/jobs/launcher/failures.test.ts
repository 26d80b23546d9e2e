import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { getContext } from "torch-distributor";
import { collect, failureOf, FOREVER_MS, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("a file's exit code is a failure, with its rank", async () => {
  const file = sandbox.write(
    "exit.js",
    `console.log("why"); process.exit(process.env.RANK === "1" ? 7 : 0);`,
  );
  const error = await failureOf(quiet().run(file));
  expect(error).toMatchObject({
    name: "TrainingError",
    reason: "failed",
    rank: 1,
    exitCode: 7,
    logTail: ["why"],
  });
  expect(error.message).toBe("Rank 1 exited with code 7.\nIts last lines:\n  why");
});

test("rank 0's value is no success if another rank throws later", async () => {
  const job = quiet().run(async () => {
    if (getContext().rank === 0) return "early";
    await sleep(300);
    throw new Error("late");
  });
  expect(await failureOf(job)).toMatchObject({ rank: 1, cause: { message: "late" } });
});

test("a throw arrives with its stack, its causes and its last lines, and stops a rank that never yields", async () => {
  function loadShard() {
    const cause = Object.assign(new Error("disk"), { code: "EIO" });
    throw new RangeError("shard 9 is missing", { cause });
  }
  const job = quiet().run(() => {
    for (let line = 0; line < 1000; line++) console.log(`line ${line}`);
    if (getContext().rank === 1) loadShard();
    for (;;);
  });
  const error = await failureOf(job);
  expect(error.message).toBe("Rank 1 failed with RangeError: shard 9 is missing");
  expect(error.cause).toBeInstanceOf(RangeError);
  expect(error.cause.stack).toMatch(/at loadShard .*failures\.test\.ts/);
  expect(error.cause.cause).toMatchObject({ message: "disk", code: "EIO" });
  expect(error.logTail).toHaveLength(100);
  expect(error.logTail).toContain("line 999");
  expect(error.failures).toMatchObject([{ rank: 1, exitCode: 1, bystander: false }]);
});

test.each([
  ["a throw", `throw new TypeError("mine");`, "TypeError: mine"],
  ["a lost rejection", `void Promise.reject(new Error("mine"));`, "Error: mine"],
  ["a throw of something else", `setTimeout(() => { throw { step: 3 }; });`, "{ step: 3 }"],
  ["a syntax error", `const = ;`, "SyntaxError"],
  ["a missing import", `import "not-installed";`, "not-installed"],
])("%s in a file is the cause", async (_, source, message) => {
  const error = await failureOf(quiet({ numProcesses: 1 }).run(sandbox.write("bad.js", source)));
  expect(error.message).toContain(message);
  expect(error.cause).toBeInstanceOf(Error);
});

test("an exception that the script handles is not a cause", async () => {
  const source = `process.on("uncaughtException", () => process.exit(3)); throw new Error("handled");`;
  const error = await failureOf(quiet({ numProcesses: 1 }).run(sandbox.write("handles.js", source)));
  expect([error.exitCode, error.cause]).toEqual([3, undefined]);
});

test("SIGKILL is named, with a hint and the last lines", async () => {
  const job = quiet().run(async () => {
    if (getContext().rank === 0) await sleep(FOREVER_MS);
    process.stdout.write("allocating");
    process.kill(process.pid, "SIGKILL");
  });
  const error = await failureOf(job);
  expect(error).toMatchObject({ rank: 1, signal: "SIGKILL", exitCode: undefined, logTail: ["allocating"] });
  expect(error.message).toMatch(/SIGKILL.*out of memory.*allocating/s);
});

test("a bystander is not blamed, even if it is the first to exit", async () => {
  const marker = sandbox.path("lost");
  const job = quiet().run(async () => {
    if (getContext().rank === 0) {
      process.on("exit", () => writeFileSync(marker, ""));
      throw Object.assign(new Error("peer gone"), { code: "ERR_PEER_LOST" });
    }
    process.on("SIGTERM", () => {});
    while (!existsSync(marker)) await sleep(10);
    await sleep(100);
    throw new Error("the real cause");
  });
  const error = await failureOf(job);
  expect(error).toMatchObject({ rank: 1, cause: { message: "the real cause" } });
  expect(error.failures.map(({ rank, bystander }) => [rank, bystander])).toEqual([
    [1, false],
    [0, true],
  ]);
});

test.each([
  ["exits without returning", () => process.exit(0), "exited before its function returned"],
  ["leaves a rejection behind", () => void Promise.reject(new Error("unheard")), "unheard"],
  ["awaits what can never come", () => new Promise(() => {}), "can never settle"],
])("a function that %s has failed", async (_, callable, message) => {
  expect((await failureOf(quiet({ numProcesses: 1 }).run(callable))).message).toContain(message);
});

test("a rank that throws with a thread stuck in native code still ends", async () => {
  const source = `
    import { execFileSync } from "node:child_process";
    import { open } from "node:fs";
    execFileSync("mkfifo", ["nobody-writes"]);
    open("nobody-writes", () => {});
    setTimeout(() => { throw new Error("stuck"); }, 100);`;
  const distributor = quiet({ numProcesses: 1, cwd: sandbox.folder });
  const error = await failureOf(distributor.run(sandbox.write("stuck.js", source)));
  expect(error).toMatchObject({ exitCode: 1, cause: { message: "stuck" } });
});

test("a missing interpreter is named", async () => {
  const pythonPath = sandbox.path("no-python");
  const error = await failureOf(quiet({ pythonPath }).run(sandbox.write("train.py", "")));
  expect(error.message).toContain(`"${pythonPath}" was not found`);
});

test("a log folder that cannot be made is named", async () => {
  const logDir = sandbox.write("a-file", "");
  expect((await failureOf(quiet({ logDir }).run(() => 1))).message).toContain(logDir);
});

test("a listener that throws ends the job with its error", async () => {
  const job = quiet().start(() => (console.log("hello"), sleep(FOREVER_MS)));
  job.on("log", () => {
    throw new Error("in the listener");
  });
  await expect(job.result).rejects.toThrow("in the listener");
});

test("a cancel during a failed job's shutdown does not hide the failure", async () => {
  const marker = sandbox.path("trapped");
  const job = quiet({ shutdownTimeoutMs: FOREVER_MS }).start(async () => {
    if (getContext().rank === 0) {
      process.on("SIGTERM", () => console.log("not stopping"));
      writeFileSync(marker, "");
      await sleep(FOREVER_MS);
    }
    while (!existsSync(marker)) await sleep(10);
    throw new Error("first");
  });
  job.on("log", ({ line }) => line === "not stopping" && job.cancel("SIGKILL"));
  expect(await failureOf(job.result)).toMatchObject({
    reason: "aborted",
    rank: 1,
    cause: { message: "first" },
  });
});

test("when the restarts are spent, the last attempt's error is the job's", async () => {
  const distributor = quiet({ numProcesses: 1, maxRestarts: 2 });
  const restarts = collect(distributor, "restart");
  const notices = collect(distributor, "notice");
  const job = distributor.run(() => {
    throw new Error(`attempt ${getContext().restartCount}`);
  });
  expect((await failureOf(job)).cause.message).toBe("attempt 2");
  expect(restarts.map(({ restartCount, error }) => [restartCount, error.cause.message])).toEqual([
    [1, "attempt 0"],
    [2, "attempt 1"],
  ]);
  expect(notices.map(({ message }) => message)).toEqual([
    "restart 1 of 2. Rank 0 failed with Error: attempt 0",
    "restart 2 of 2. Rank 0 failed with Error: attempt 1",
  ]);
});
