// These need no engine, but take too long for `npm test`.

import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { collectAll } from "#lib/torch/memory.js";
import {
  DistributedDataParallel,
  HashStore,
  initProcessGroup,
  type ProcessGroup,
  TCPStore,
} from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { inOwnProcess, lateGrowth } from "../../helpers/memory.js";

const { nn } = torch;

/** Each gives the step of a loop. */
const loops: Record<string, [steps: number, (group: ProcessGroup) => () => unknown]> = {
  "wrappers of new models": [
    120,
    () => () =>
      new DistributedDataParallel(new nn.Linear(1024, 1024))
        .forward(torch.ones([1024]))
        .sum()
        .backward(),
  ],
  "wrappers of one model, each awaiting a backward pass": [
    200,
    () => {
      const net = new nn.Linear(512, 1024);
      return () => {
        const wrapper = new DistributedDataParallel(net);
        wrapper
          .forward(torch.ones([512]))
          .sum()
          .backward();
        wrapper.forward(torch.ones([512]));
      };
    },
  ],
  generators: [200_000, () => () => new torch.Generator()],
  stores: [200_000, () => () => new HashStore()],
  "finished collectives on tensors": [
    400,
    (group) => () => [group.allReduce(torch.ones([512, 512])), group.barrierSync()],
  ],
  "finished collectives on typed arrays": [
    800,
    (group) => () => [group.broadcast(new Float32Array(1 << 18).fill(1), 0), group.barrierSync()],
  ],
  "finished object collectives": [
    600,
    (group) => () => [group.allGatherObject(torch.ones([512, 512])), group.barrierSync()],
  ],
  "the promises of finished collectives": [
    160_000,
    (group) => {
      const data = new Float32Array(2000);
      return () => [group.allReduce(data), group.barrierSync()];
    },
  ],
  "the promises of collectives that finish at once": [
    400_000,
    (group) => {
      const data = new Float32Array(2);
      return () => group.allReduce(data);
    },
  ],
};

test.each(Object.keys(loops))("a loop that never yields frees %s", async (name) => {
  const [steps, makeStep] = loops[name]!;
  const growth = await inOwnProcess(async () => lateGrowth(steps, makeStep(await initProcessGroup())));
  expect(growth).toBeLessThan(60);
});

test("a loop that awaits frees dropped stores with their values, and destroyed groups", async () => {
  const { growth, descriptors } = await inOwnProcess(async () => {
    const world = await initProcessGroup();
    const value = Buffer.alloc(4 << 20, 1);
    const before = { peak: process.resourceUsage().maxRSS, descriptors: readdirSync("/proc/self/fd").length };
    for (let step = 0; step < 200; step++) {
      await new HashStore().set("key", value);
      await (await world.newGroup([0]))!.destroy();
    }
    return {
      growth: (process.resourceUsage().maxRSS - before.peak) / 1024,
      descriptors: readdirSync("/proc/self/fd").length - before.descriptors,
    };
  });
  // The values come to 800 MiB.
  expect(growth).toBeLessThan(220);
  expect(descriptors).toBe(0);
});

test("a dropped server frees its port, but not before the event loop turns", async () => {
  const outcomes = await inOwnProcess(async () => {
    const serve = async (port: number) => {
      const server = new TCPStore("127.0.0.1", port, { isMaster: true });
      await server.set("key", "value");
      return server.port;
    };
    const isFree = (port: number) => {
      try {
        return new TCPStore("127.0.0.1", port, { isMaster: true }).port === port;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
        return false;
      }
    };
    const port = await serve(0);
    collectAll();
    const freeAtOnce = isFree(port);
    while (!isFree(port)) await sleep(10).then(collectAll);
    return { freeAtOnce };
  });
  expect(outcomes).toEqual({ freeAtOnce: false });
});
