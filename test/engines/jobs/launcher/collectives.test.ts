import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { getContext, report } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { collect, failureOf, FOREVER_MS, quiet, until, useSandbox } from "../../../helpers/sandbox.js";

const sandbox = useSandbox();

describe.each(["shm", "gloo"])("on %s", (backend) => {
  test("a throw is the cause, and not the lost connection of the rank that waits for it", async () => {
    const job = quiet().run(async () => {
      const group = await initProcessGroup({ backend });
      if (group.rank === 1) throw new Error("mine");
      group.barrierSync();
    });
    expect(await failureOf(job)).toMatchObject({ rank: 1, cause: { message: "mine" } });
  });

  test("a restart connects afresh, with one rank late", async () => {
    const sums = await quiet({ maxRestarts: 1 }).runAll(async () => {
      const { rank, restartCount } = getContext();
      if (restartCount === 1 && rank === 0) await sleep(500);
      const group = await initProcessGroup({ backend });
      const sum = Int32Array.of(rank + 1);
      await group.allReduce(sum);
      if (restartCount === 0) throw new Error("once");
      return [restartCount, sum[0]];
    });
    expect(sums).toEqual([
      [1, 3],
      [1, 3],
    ]);
  });
});

test("a rank that returns too soon is pointed out", async () => {
  const job = quiet().run(async () => {
    const group = await initProcessGroup();
    await group.barrier();
    if (group.rank === 0) await group.barrier();
  });
  expect((await failureOf(job)).message).toContain("Rank 1 had already finished");
});

test.each([0, 1])("nobody waits for rank %i once it has returned without joining", async (absent) => {
  const job = quiet().run(async () => {
    if (getContext().rank !== absent) await initProcessGroup();
  });
  expect((await failureOf(job)).message).toContain(
    `rank ${absent} exited without calling initProcessGroup()`,
  );
});

test("a job listens on loopback only", async () => {
  const job = quiet().start(async () => {
    await initProcessGroup({ backend: "gloo" });
    await report({});
    await sleep(FOREVER_MS);
  });
  const reports = collect(job, "report");
  await until(() => expect(reports).toHaveLength(2));

  const descriptors = sandbox
    .processes()
    .flatMap((pid) => readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`)));
  const LISTEN = "0A";
  const addresses = ["tcp", "tcp6"]
    .flatMap((table) => readFileSync(`/proc/net/${table}`, "utf8").split("\n"))
    .map((row) => row.trim().split(/\s+/))
    .filter((row) => row[3] === LISTEN && descriptors.includes(`socket:[${row[9]}]`))
    .map((row) => row[1].split(":")[0]);
  job.cancel();
  await failureOf(job.result);
  expect(new Set(addresses)).toEqual(new Set(["0100007F"]));
});

test("SIGKILL of a driver that uses the addon ends a rank that spins and one that waits in a collective", async () => {
  sandbox.write(
    "driver.js",
    `import { TorchDistributor } from "torch-distributor";
     import { initProcessGroup } from "torch-distributor/distributed";
     import * as torch from "torch-distributor/torch";
     const x = torch.ones([2]).sum();
     await new TorchDistributor({ numProcesses: 2 }).run(async () => {
       const group = await initProcessGroup();
       console.log("ready", x.item());
       if (group.rank === 0) group.barrierSync();
       for (;;);
     });`,
  );
  const driver = sandbox.node(["driver.js"]);
  await driver.saw("ready 2", 2);
  driver.child.kill("SIGKILL");
  await until(() => expect(sandbox.leftovers()).toEqual([]));
});

test("a captured Module comes back with the weights that the rank gave it, and a tensor is a metric", async () => {
  const model = new torch.nn.Linear(1, 1);
  const job = quiet({ numProcesses: 1 }).start(async () => {
    await report({ weight: model.weight });
    torch.noGrad(() => model.weight.mul_(2));
    return model;
  });
  const reports = collect(job, "report");
  const trained = await job.result;
  expect(reports[0].metrics.weight).toBe(model.weight.item());
  expect(trained).toBeInstanceOf(torch.nn.Linear);
  expect(trained.weight.item()).toBe(2 * model.weight.item());
});
