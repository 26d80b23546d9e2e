import { readdirSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import { initProcessGroup } from "torch-distributor/distributed";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../helpers/folders.js";
import { hostBackends } from "./helpers/ranks.js";
import { startRanks } from "./helpers/unsupervised.js";

describe.each(hostBackends)("%s", (backend) => {
  test("a group can be made again and again with one rank lagging, and the last needs no destroy()", async () => {
    const ranks = await startRanks(
      2,
      `const sums = [];
       for (let round = 0; round < 3; round++) {
         if (rank === round % 2) await sleep(200);
         const group = await initProcessGroup({ backend: "${backend}" });
         const data = Int32Array.of(rank + round);
         void group.allReduce(data).then(() => sums.push(data[0]) === 3 && say({ sums }));
         if (round === 0) void group.recv(new Uint8Array(1), 1 - rank).catch(sayError);
         if (round < 2) await group.destroy();
       }`,
    );

    for (const rank of ranks) {
      expect((await rank.next()).code).toMatch(/ERR_GROUP_CLOSED|ERR_PEER_LOST/);
      expect(await rank.next()).toEqual({ sums: [1, 3, 5] });
      expect(await rank.exited).toEqual([0, null]);
    }
  });

  test("waiting calls keep their buffers, and leave the event loop, libuv's pool and the processor free", async () => {
    const [waiter] = await startRanks(
      2,
      `const { readdir, readFile } = await import("node:fs/promises");
       const { collectAll } = await import("#lib/torch/memory.js");
       const torch = await import("torch-distributor/torch");
       const group = await initProcessGroup({ backend: "${backend}" });
       const tags = [0, 1, 2, 3, 4, 5, 6, 7];
       const big = () => new Float32Array(1 << 20).fill(1);
       if (rank === 1) {
         await group.recv(new Uint8Array(1), 0);
         const [array, tensor] = [big(), big()];
         await Promise.all([group.allReduce(array), group.allReduce(tensor)]);
         for (const tag of tags) await group.send(array.subarray(0, 1), 0, { tag });
         await group.broadcastObject([array.at(-1), tensor.at(-1)], 1);
       } else {
         torch.tensor(big());
         const threadsBefore = await readdir("/proc/self/task");
         const waiting = [group.allReduce(big()), group.allReduce(torch.tensor(big()))];
         waiting.push(...tags.map((tag) => group.recv(new Float32Array(1), 1, { tag })));
         collectAll();
         // These reads need libuv's pool.
         const waiterStats = async () => {
           const waiters = (await readdir("/proc/self/task")).filter((id) => !threadsBefore.includes(id));
           return Promise.all(waiters.map((id) => readFile("/proc/self/task/" + id + "/stat", "utf8")));
         };
         while (!(await waiterStats()).every((stat) => stat.includes(") S "))) await sleep(10);
         const userAndSystemTicks = (stat) => stat.split(") ")[1].split(" ").slice(11, 13).map(Number);
         const waitersCpuMs = async () =>
           10 * (await waiterStats()).flatMap(userAndSystemTicks).reduce((sum, ticks) => sum + ticks);
         const before = await waitersCpuMs();
         await sleep(500);
         const cpuMs = (await waitersCpuMs()) - before;
         const waiters = (await waiterStats()).length;
         await group.send(new Uint8Array(1), 1);
         await Promise.all(waiting);
         say({ waiters, cpuMs, sums: await group.broadcastObject(undefined, 1) });
       }`,
    );

    const { waiters, cpuMs, sums } = await waiter!.next();
    expect(sums).toEqual([2, 2]);
    // One for the collectives, and one for each tag. A thread that spun would never be seen asleep.
    expect(waiters).toBe(9);
    expect(cpuMs).toBeLessThan(100);
  });

  test("ranks can be worker threads, and one may be terminated while it waits", async () => {
    const folder = temporaryFolder();
    const worker = `
      const { parentPort, workerData: rank } = require("node:worker_threads");
      import("torch-distributor/distributed").then(async ({ FileStore, initProcessGroup }) => {
        const store = new FileStore(process.env.STORE, 2);
        const group = await initProcessGroup({ backend: "${backend}", checkCollectives: true, store, rank, worldSize: 2 });
        const data = new Float32Array(100_000).fill(rank + 1);
        await group.allReduce(data);
        const last = rank === 0 ? group.allReduce(new Float32Array(100_000)) : group.recv(data, 0);
        last.catch(({ code }) => parentPort.postMessage(code));
        parentPort.postMessage(data[0]);
      });`;
    const [main] = await startRanks(
      1,
      `const { Worker } = await import("node:worker_threads");
       const { on } = await import("node:events");
       const workers = [0, 1].map((workerData) => new Worker(${JSON.stringify(worker)}, { eval: true, execArgv: [], workerData }));
       const inboxes = workers.map((worker) => on(worker, "message"));
       const next = async (inbox) => (await inbox.next()).value[0];
       const sums = await Promise.all(inboxes.map(next));
       await workers[0].terminate();
       say({ sums, code: await next(inboxes[1]) });`,
      { STORE: join(folder, "store"), GLOO_SOCKET_IFNAME: "lo" },
    );

    expect(await main!.next()).toEqual({ sums: [3, 3], code: "ERR_PEER_LOST" });
    expect(await main!.exited).toEqual([0, null]);
  });
});

test("the segment is private, small, nameless, and gone after destroy()", async () => {
  const segments = () =>
    readdirSync("/proc/self/fd")
      .map((descriptor) => `/proc/self/fd/${descriptor}`)
      .filter(
        (path) => statSync(path, { throwIfNoEntry: false }) && readlinkSync(path).includes("memfd:torch-dis"),
      );
  const group = await initProcessGroup();
  await group.allReduce(new Float32Array(32 << 20));

  expect([group.rank, group.worldSize, group.backend]).toEqual([0, 1, "shm"]);
  const { mode, size, nlink } = statSync(segments()[0]!);
  expect([mode & 0o777, nlink]).toEqual([0o600, 0]);
  expect(size).toBeLessThan(2 ** 20);
  await group.destroy();
  expect(segments()).toEqual([]);
});

test("a loop of awaited small collectives lets timers run", async () => {
  await using group = await initProcessGroup();
  const timer = { fired: false };
  setTimeout(() => (timer.fired = true), 5);
  for (let step = 0; step < 5e6 && !timer.fired; step++) await group.barrier();
  expect(timer.fired).toBe(true);
});

test("an async error points at the caller", async () => {
  const [first] = await startRanks(
    2,
    `const group = await initProcessGroup();
     async function trainingStep() { await group.allReduce(new Float32Array(100_000 + rank)); }
     await trainingStep().catch(({ stack }) => say({ stack }));`,
  );
  expect((await first!.next()).stack).toContain("trainingStep");
});
