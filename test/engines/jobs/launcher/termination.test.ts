import { spawn } from "node:child_process";
import { getEventListeners } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { getContext, report } from "torch-distributor";
import { collect, failureOf, FOREVER_MS, quiet, until, useSandbox } from "../../../helpers/sandbox.js";

const sandbox = useSandbox();

async function started(job, count = 2) {
  const reports = collect(job, "report");
  await until(() => expect(reports).toHaveLength(count));
  return reports.map(({ metrics }) => metrics);
}

function spin() {
  void report({ pid: process.pid, agent: process.ppid });
  for (;;);
}

describe("a job ends", () => {
  test("on cancel()", async () => {
    const job = quiet().start(spin);
    await started(job);
    job.cancel();
    expect(await failureOf(job.result)).toMatchObject({ reason: "aborted", rank: undefined, failures: [] });
  });

  test("on its signal, whose reason is the cause, and which keeps no listener", async () => {
    const controller = new AbortController();
    const job = quiet().start(spin, { signal: controller.signal });
    await started(job);
    controller.abort("enough");
    expect(await failureOf(job.result)).toMatchObject({ reason: "aborted", cause: "enough" });
    expect(getEventListeners(controller.signal, "abort")).toEqual([]);
  });

  test("before it begins, if its signal has aborted already", async () => {
    const result = quiet({ signal: AbortSignal.abort() }).run(spin);
    expect(sandbox.processes()).toEqual([]);
    expect((await failureOf(result)).reason).toBe("aborted");
  });

  test.each([0, 20, 60, 400])("at a deadline of %i ms, without a restart", async (timeoutMs) => {
    const distributor = quiet({ timeoutMs, maxRestarts: 3 });
    const restarts = collect(distributor, "restart");
    expect((await failureOf(distributor.run(spin))).reason).toBe("timeout");
    expect(restarts).toEqual([]);
  });

  test("with a rank that is suspended", async () => {
    const job = quiet({ shutdownTimeoutMs: FOREVER_MS }).start(spin);
    process.kill((await started(job))[0].pid, "SIGSTOP");
    job.cancel();
    await failureOf(job.result);
  });

  test.each(["SIGKILL", "SIGTERM"])("as host-lost if its agent gets %s", async (signal) => {
    const job = quiet().start(spin);
    process.kill((await started(job))[0].agent, signal);
    expect((await failureOf(job.result)).reason).toBe("host-lost");
  });
});

describe("after a peer's failure, a SIGTERM handler", () => {
  async function saveOnSigterm(folder, savingMs) {
    if (getContext().rank === 1) {
      while (!existsSync(`${folder}/ready`)) await sleep(10);
      throw new Error("peer");
    }
    process.on("SIGTERM", () =>
      setTimeout(() => (writeFileSync(`${folder}/saved`, ""), process.exit(1)), savingMs),
    );
    writeFileSync(`${folder}/ready`, "");
    await sleep(FOREVER_MS);
  }

  test("has until the shutdown timeout, and its exit code is not the cause", async () => {
    const error = await failureOf(quiet().run(saveOnSigterm, sandbox.folder, 700));
    expect(sandbox.has("saved")).toBe(true);
    expect(error.failures).toMatchObject([{ rank: 1 }]);
  });

  test("has no longer", async () => {
    await failureOf(quiet({ shutdownTimeoutMs: 200 }).run(saveOnSigterm, sandbox.folder, 20_000));
    expect(sandbox.has("saved")).toBe(false);
  });
});

describe("descendants", () => {
  test("end with a job that succeeds: in its group, in their own session, or deaf to SIGTERM", async () => {
    await quiet({ numProcesses: 1, shutdownTimeoutMs: 200 }).run(async () => {
      spawn("sleep", ["1000"], { stdio: "inherit", env: { TEST_SANDBOX: process.env.TEST_SANDBOX } });
      spawn("sleep", ["1000"], { stdio: "inherit", detached: true });
      const deaf = spawn("sh", ["-c", "trap '' TERM; echo; exec sleep 1000"], { detached: true });
      await new Promise((resolve) => deaf.stdout.once("data", resolve));
    });
    expect(sandbox.processes()).toEqual([]);
  });

  test("are found by their parent when they have dropped our variables too", async () => {
    const job = quiet({ numProcesses: 1 }).start(() => {
      spawn("sleep", ["1000"], { detached: true, env: { TEST_SANDBOX: process.env.TEST_SANDBOX } });
      spin();
    });
    await started(job, 1);
    expect(sandbox.processes()).toHaveLength(3);
    job.cancel();
    await failureOf(job.result);
    expect(sandbox.processes()).toEqual([]);
  });
});

test("sendSignal() reaches each rank, and the job goes on", async () => {
  const job = quiet().start(async () => {
    setInterval(() => {}, 1000);
    const signal = new Promise((resolve) => process.on("SIGUSR2", resolve));
    await report({});
    return signal;
  });
  await started(job);
  job.sendSignal("SIGUSR2");
  expect(await job.result).toBe("SIGUSR2");
});

test("jobs run side by side, each with a port of its own, and one's end leaves the others be", async () => {
  const serve = async (stop) => {
    const port = Number(process.env.MASTER_PORT);
    await new Promise((resolve) => createServer().listen(port, "127.0.0.1", resolve));
    await report({ port });
    while (!existsSync(stop)) await sleep(10);
    return port;
  };
  const distributor = quiet({ numProcesses: 1 });
  const [first, ...others] = [1, 2, 3, 4].map(() =>
    distributor.start(serve, { args: [sandbox.path("stop")] }),
  );
  expect(new Set((await started(distributor, 4)).map(({ port }) => port)).size).toBe(4);
  first.cancel();
  await failureOf(first.result);
  sandbox.write("stop", "");
  await Promise.all(others.map((job) => job.result));
});

describe("the driver", () => {
  test.each(["SIGKILL", "SIGINT"])("leaves nothing when its process group gets %s", async (signal) => {
    sandbox.write(
      "driver.js",
      `import { spawn } from "node:child_process";
       import { TorchDistributor } from "torch-distributor";
       await new TorchDistributor({ numProcesses: 2 }).run(() => {
         spawn("sleep", ["1000"], { detached: true });
         console.log("spinning");
         for (;;);
       });`,
    );
    const driver = sandbox.node(["driver.js"], { detached: true });
    await driver.saw("spinning", 2);
    process.kill(-Number(driver.child.pid), signal);
    expect((await driver.done).signal).toBe(signal);
    await until(() => expect(sandbox.leftovers()).toEqual([]));
  });

  test("is left as it was found, is not run again, and exits by itself", async () => {
    const source = `
      const { TorchDistributor } = require("torch-distributor");
      const state = () => JSON.stringify([process.env, process.eventNames().map((name) => [name, process.listenerCount(name)])]);
      console.log("driver");
      (async () => {
        const before = state();
        const distributor = new TorchDistributor({ numProcesses: 2, stdio: "silent", env: { A: "1" }, timeoutMs: 1e9 });
        await distributor.run(() => { throw new Error("bad"); }).catch((error) => console.log(error.reason));
        console.log(await distributor.run(() => 1), await distributor.run(() => 2), state() === before);
      })();`;
    expect(await sandbox.node(["-e", source]).done).toMatchObject({
      code: 0,
      stdout: "driver\nfailed\n1 2 true\n",
    });
  });
});
