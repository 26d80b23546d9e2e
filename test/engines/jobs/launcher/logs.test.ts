import { execSync } from "node:child_process";
import { readdirSync, readFileSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { getContext } from "torch-distributor";
import { collect, failureOf, quiet, stateOf, until, useSandbox } from "../../../helpers/sandbox.js";

const sandbox = useSandbox();

test("lines written in pieces arrive whole, in order, and all before the job settles", async () => {
  const distributor = quiet({ numProcesses: 4 });
  const logs = collect(distributor, "log");
  await distributor.run(() => {
    for (let line = 0; line < 1000; line++) {
      process.stdout.write(`rank ${getContext().rank} `);
      process.stdout.write(`line ${line}${line < 999 ? "\n" : ""}`);
    }
  });
  for (const rank of [0, 1, 2, 3]) {
    const expected = Array.from({ length: 1000 }, (_, n) => ({
      rank,
      stream: "stdout",
      line: `rank ${rank} line ${n}`,
    }));
    expect(logs.filter((log) => log.rank === rank)).toEqual(expected);
  }
});

test("more than a pipe holds arrives live, from a loop that never yields", async () => {
  const job = quiet({ numProcesses: 1 }).start(() => {
    for (let line = 0; line < 5000; line++) console.error("x".repeat(200));
    for (;;);
  });
  const logs = collect(job, "log");
  await until(() => expect(logs).toHaveLength(5000));
  job.cancel();
  await failureOf(job.result);
});

test("a progress bar's current frame arrives live, and is one line of the tail", async () => {
  const job = quiet({ numProcesses: 1 }).start(() => {
    for (const percent of [10, 20, 30]) process.stderr.write(`\r${percent}%`);
    process.on("SIGUSR2", () => process.exit(1));
    process.stderr.write("\r40%");
    return sleep(1e9);
  });
  const logs = collect(job, "log");
  await until(() => expect(logs.map(({ line }) => line)).toEqual(["10%", "20%", "30%", "40%"]));
  job.sendSignal("SIGUSR2");
  expect((await failureOf(job.result)).logTail).toEqual(["40%"]);
});

test("a script can open /dev/stdout", async () => {
  const distributor = quiet({ numProcesses: 1 });
  const logs = collect(distributor, "log");
  await distributor.run(() => void execSync("echo reopened > /dev/stdout", { stdio: "inherit" }));
  expect(logs).toEqual([{ rank: 0, stream: "stdout", line: "reopened" }]);
});

test("logDir keeps each rank's bytes, and an event has what is not UTF-8 replaced", async () => {
  const distributor = quiet({ logDir: sandbox.path("logs") });
  const logs = collect(distributor, "log");
  await distributor.run(() => writeSync(1, Uint8Array.of(0xff, 0, 0xc3, 0xa9, 13, 10)));
  expect(logs.map(({ line }) => line)).toEqual(["\ufffd\0é", "\ufffd\0é"]);
  const [run] = readdirSync(sandbox.path("logs"));
  expect([...readFileSync(sandbox.path("logs", run, "attempt_0/1/stdout.log"))]).toEqual([
    0xff, 0, 0xc3, 0xa9, 13, 10,
  ]);
});

const driver = (options, body) =>
  sandbox.write(
    "driver.js",
    `import fs from "node:fs";
     import { TorchDistributor } from "torch-distributor";
     const value = await new TorchDistributor(${JSON.stringify(options)}).run(async () => { ${body} });
     fs.writeFileSync("outcome", JSON.stringify({ value, maxRssKb: process.resourceUsage().maxRSS }));`,
  );

test("the console gets each stream's own bytes, after the rank, unless it is silent", async () => {
  const body = `fs.writeSync(1, Uint8Array.of(0xff, 10)); console.error("é");`;
  const { stderr } = await sandbox.spawn("sh", ["-c", `"$0" "$1" > out`, process.execPath, driver({}, body)])
    .done;
  expect([readFileSync(sandbox.path("out"), "latin1"), stderr]).toEqual(["[rank 0] \xff\n", "[rank 0] é\n"]);
  expect(await sandbox.node([driver({ stdio: "silent" }, body)]).done).toMatchObject({
    stdout: "",
    stderr: "",
  });
});

test("an empty template leaves a rank's output bare", async () => {
  const env = { TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE: "" };
  const body = `console.log(JSON.stringify({ loss: 1 }));`;
  for (const { done } of [
    sandbox.run([sandbox.write("json.js", body)], { env }),
    sandbox.node([driver({}, body)], { env }),
  ])
    expect((await done).stdout).toBe('{"loss":1}\n');
});

test("a flood makes the rank wait for the reader, and does not grow the driver", async () => {
  const body = `
    const line = "x".repeat(2 ** 16) + "\\n";
    for (let n = 0; n < 4096; n++) {
      fs.appendFileSync("begun", ".");
      process.stdout.write(line);
    }`;
  const { child, done } = sandbox.node([driver({}, body)]);
  child.stdout.removeAllListeners("data").pause();
  // The flood has come to a halt when no line has begun since the last look, and driver, agent and rank all wait.
  let begun = 0;
  await until(() => {
    const before = begun;
    begun = sandbox.read("begun").length;
    expect([begun, ...sandbox.processes().map(stateOf)]).toEqual([before, "S", "S", "S"]);
    expect(begun).toBeGreaterThan(1);
  });
  expect(begun).toBeLessThan(64);

  let received = 0;
  child.stdout.on("data", (text) => (received += text.length)).resume();
  await done;
  expect(received).toBe(4096 * ("[rank 0] ".length + 2 ** 16 + 1));
  expect(JSON.parse(sandbox.read("outcome")).maxRssKb).toBeLessThan(200 * 1024);
});

test("a deadline ends a job whose output nobody reads", async () => {
  sandbox.write(
    "driver.js",
    `import { TorchDistributor } from "torch-distributor";
     const flood = () => { for (;;) console.log("x".repeat(1000)); };
     await new TorchDistributor({ timeoutMs: 1500 }).run(flood).catch((error) => console.error(error.reason));`,
  );
  const { child, done, saw } = sandbox.node(["driver.js"]);
  child.stdout.pause();
  await saw("timeout");
  child.stdout.resume();
  await done;
});

test("the result arrives although the driver's stdout was closed, with one warning", async () => {
  const body = `for (let n = 0; n < 20; n++) { console.log(n); await new Promise((go) => setTimeout(go, 5)); } return 42;`;
  const { child, done } = sandbox.node([driver({ numProcesses: 2 }, body)]);
  child.stdout.destroy();
  const { code, stderr } = await done;
  expect(stderr).toMatch(/^torch-distributor: logs can no longer go to stdout .*\n$/);
  expect([code, JSON.parse(sandbox.read("outcome")).value]).toEqual([0, 42]);
});
