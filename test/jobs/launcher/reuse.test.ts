import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync, writeSync } from "node:fs";
import { expect, test } from "vitest";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { initProcessGroup, TCPStore } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { gridSearch, Tuner } from "torch-distributor/tune";
import { collect, failureOf, FOREVER_MS, freePort, quiet, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const reusing = (options) => quiet({ reuseRanks: true, ...options });
const whoAmI = () => ({ rank: process.pid, agent: process.ppid });

test("a second run has the first one's processes, and nothing else of it", async () => {
  await using distributor = reusing({ logDir: sandbox.path("logs") });
  const [port, folder] = [await freePort(), sandbox.path("checkpoint")];
  mkdirSync(folder);
  async function train(name) {
    const group = await initProcessGroup();
    const found = {
      checkpoint: getCheckpoint(),
      config: getContext().config,
      threads: torch.getNumThreads(),
      handlers: process.listenerCount("SIGTERM"),
      cwd: process.cwd(),
      isSeeded: torch.initialSeed() === 7n,
      keys: group.rank === 0 && (await new TCPStore("127.0.0.1", port, { isMaster: true }).add("runs", 1)),
    };
    const sum = torch.ones([1]);
    await group.allReduce(sum);
    torch.manualSeed(7);
    torch.setNumThreads(found.threads + 1);
    process.on("SIGTERM", () => {}).chdir(folder);
    if (group.rank === 0) await report({}, { checkpoint: folder });
    writeSync(1, `${name}\n`.repeat(20_000) + `end of ${name}`);
    return { found, sum: sum.item(), pid: process.pid, runId: process.env.TORCHELASTIC_RUN_ID };
  }
  const runs = [];
  for (const { name, config } of [{ name: "first", config: { lr: 1 } }, { name: "second" }]) {
    const job = distributor.start(train, { args: [name], config });
    runs.push({ name, logs: collect(job, "log"), ...(await job.result) });
  }
  const [first, second] = runs;
  expect(first.found).toMatchObject({ checkpoint: undefined, config: { lr: 1 }, isSeeded: false, keys: 1 });
  expect(second.found).toEqual({ ...first.found, config: undefined });
  expect([second.pid, second.sum]).toEqual([first.pid, 2]);
  expect(second.runId).not.toBe(first.runId);
  for (const { name, logs, runId } of runs) {
    const expected = `${name}\n`.repeat(20_000) + `end of ${name}`;
    const lines = logs.filter(({ rank }) => rank === 1).map(({ line }) => line);
    expect(lines.join("\n")).toBe(expected);
    const logFolder = readdirSync(sandbox.path("logs")).find((each) => each.startsWith(runId));
    expect(sandbox.read("logs", logFolder, "attempt_0/1/stdout.log")).toBe(expected);
  }
  await distributor.close();
  expect(sandbox.leftovers()).toEqual([]);
});

test("ranks are replaced after a failure, a cancel or a kill, on the same host", async () => {
  await using distributor = reusing();
  const seen = [await distributor.runAll(whoAmI)];
  const failure = await failureOf(
    distributor.run(() => {
      if (getContext().rank === 1) throw new RangeError("in the second run");
    }),
  );
  expect([failure.rank, failure.cause.message]).toEqual([1, "in the second run"]);
  seen.push(await distributor.runAll(whoAmI));

  // The handler lets the function return, but a rank that was told to stop is still not kept.
  const job = distributor.start(
    () =>
      new Promise((resolve) => {
        const timer = setTimeout(resolve, FOREVER_MS);
        process.once("SIGTERM", () => resolve(clearTimeout(timer)));
        void report({});
      }),
  );
  job.once("report", () => job.cancel());
  expect((await failureOf(job.result)).reason).toBe("aborted");
  seen.push(await distributor.runAll(whoAmI));

  const { rank: victim, agent } = seen.at(-1)[0];
  process.kill(victim, "SIGKILL");
  await until(() => expect(sandbox.processes()).not.toContain(victim));
  seen.push(await distributor.runAll(whoAmI));
  expect(new Set(seen.flat().map(({ rank }) => rank)).size).toBe(8);
  expect(new Set(seen.flat().map((each) => each.agent))).toEqual(new Set([agent]));

  process.kill(agent, "SIGKILL");
  expect((await distributor.run(whoAmI)).agent).not.toBe(agent);
});

test("a run gets the closure, the modules and the environment as they are now", async () => {
  await using distributor = reusing({ numProcesses: 1 });
  let scale = 1;
  const read = () => [scale, process.env.REUSE_TEST, process.pid];
  const [, , pid] = await distributor.run(read);
  scale = 2;
  expect(await distributor.run(read)).toEqual([2, undefined, pid]);

  sandbox.write("size.js", "export const size = 1;");
  const module = sandbox.write(
    "model.js",
    'import { size } from "./size.js"; export default () => [size, process.pid];',
  );
  expect(await distributor.run({ module })).toEqual([1, pid]);
  await distributor.run(read);
  sandbox.write("size.js", "export const size = 2;");
  const [size, newPid] = await distributor.run({ module });
  expect([size, await distributor.run({ module })]).toEqual([2, [2, newPid]]);

  process.env.REUSE_TEST = "set";
  const [, value] = await distributor.run(read).finally(() => delete process.env.REUSE_TEST);
  expect(value).toBe("set");
});

test("a rank that would carry a run's state into the next is not kept, and a notice says why", async () => {
  await using distributor = reusing({ numProcesses: 1 });
  const notices = collect(distributor, "notice");
  const module = sandbox.write(
    "early.js",
    'import { getContext } from "torch-distributor"; const { config } = getContext(); export default () => config.lr;',
  );
  for (const lr of [1, 2]) expect(await distributor.start({ module }, { config: { lr } }).result).toBe(lr);
  const ticking = await distributor.run(() => setInterval(() => console.log("tick"), 1) && process.pid);
  expect(sandbox.processes()).not.toContain(ticking);
  const file = sandbox.path("flushed");
  await distributor.run(() => void process.on("exit", () => writeFileSync(file, "")));
  expect(sandbox.has("flushed")).toBe(true);
  expect(notices.map(({ message }) => message)).toEqual([
    expect.stringContaining("a module calls getContext() as it loads"),
    expect.stringContaining("(Timeout) was still open"),
    expect.stringContaining('"exit" event'),
  ]);
});

test("runs that overlap have hosts of their own, a script gets a new process, and close() waits", async () => {
  const distributor = reusing({ numProcesses: 1 });
  const meet = (mine, theirs) => {
    writeFileSync(mine, "");
    execFileSync("sh", ["-c", 'until [ -e "$0" ]; do sleep 0.01; done', theirs]);
    return process.ppid;
  };
  const [a, b] = [sandbox.path("a"), sandbox.path("b")];
  const agents = await Promise.all([distributor.run(meet, a, b), distributor.run(meet, b, a)]);
  const logs = collect(distributor, "log");
  const script = sandbox.write("script.js", "console.log(process.ppid);");
  await distributor.run(script);
  const last = distributor.run(script);
  await distributor.close();
  expect(sandbox.leftovers()).toEqual([]);
  await last;
  expect(logs.map(({ line }) => agents.includes(Number(line)))).toEqual([true, true]);
});

test.each(["ends", "is killed"])("nothing is left when the driver %s", async (how) => {
  const driver = sandbox.write(
    "driver.js",
    `import { TorchDistributor } from "torch-distributor";
    const distributor = new TorchDistributor({ reuseRanks: true });
    const run = () => distributor.run(() => process.pid);
    console.log((await run()) === (await run()));
    if (process.argv[2] === "is killed") process.kill(process.pid, "SIGKILL");`,
  );
  expect((await sandbox.node([driver, how]).done).stdout).toBe("true\n");
  if (how === "ends") expect(sandbox.leftovers()).toEqual([]);
  await until(() => expect(sandbox.leftovers()).toEqual([]));
});

test("a sweep's trials share ranks, and each has its own config and checkpoints", async () => {
  const folder = sandbox.path("checkpoint");
  mkdirSync(folder);
  const trainable = async ({ x }) => {
    const found = { x: getContext().config.x, resumed: getCheckpoint() !== undefined, rankPid: process.pid };
    if (x === 2) throw new Error("a bad config");
    await report(found, { checkpoint: folder });
  };
  const grid = await new Tuner(trainable, {
    paramSpace: { x: gridSearch([0, 1, 2, 3]) },
    maxConcurrentTrials: 1,
    distributor: { reuseRanks: true, stdio: "silent" },
    storagePath: sandbox.path("runs"),
    verbose: false,
  }).fit();
  const [first, second, failed, last] = grid;
  expect(failed.error.message).toContain("a bad config");
  expect(second.metrics).toMatchObject({ x: 1, resumed: false, rankPid: first.metrics.rankPid });
  expect(last.metrics).toMatchObject({ x: 3, resumed: false });
  expect(last.metrics.rankPid).not.toBe(first.metrics.rankPid);
});
