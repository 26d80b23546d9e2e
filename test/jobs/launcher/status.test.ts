import { expect, test } from "vitest";
import { findWaits } from "#lib/jobs/launcher/status/waits.js";
import { collect, failureOf, quiet, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

const STUCK = `import { report } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
const group = await initProcessGroup();
const data: Float32Array = new Float32Array(4);
await group.allReduce(data);
await report({ step: 7, rank: group.rank });
function loadBatch(): never {
  for (;;);
}
if (group.rank === 1) loadBatch();
if (group.rank === 0) group.allReduceSync(data);
else await group.allReduce(data);
`;

test("status names the rank that the others wait for, with its line in a loop that never yields", async () => {
  const file = sandbox.write("stuck.ts", STUCK);
  const job = quiet({ numProcesses: 3 }).start(file);
  expect(job.id).toMatch(/^[\da-f]{8}$/);
  expect(await job.status()).toEqual({ state: "waiting", ranks: [] });
  const reports = collect(job, "report");
  await until(() => expect(reports).toHaveLength(3));

  const waits = { waitingIn: "allReduce", waitingFor: [1] };
  await until(async () =>
    expect(await job.status()).toMatchObject({
      state: "running",
      ranks: [
        { rank: 0, ...waits, lastReport: { metrics: { step: 7, rank: 0 } } },
        {
          rank: 1,
          waitingIn: undefined,
          stack: expect.arrayContaining([
            expect.stringMatching(/^loadBatch \(.*stuck\.ts:[78]:/),
            expect.stringContaining(`${file}:10:`),
          ]),
        },
        { rank: 2, ...waits, stack: [] },
      ],
    }),
  );
  const pids = (await job.status()).ranks.map(({ pid }) => pid);
  expect(sandbox.processes()).toEqual(expect.arrayContaining(pids));
  job.cancel();
  await failureOf(job.result);
  expect(await job.status()).toEqual({ state: "cancelled", ranks: [] });
});

test("a wait is for the members that have begun fewer collectives, or are in none", () => {
  const activities = (...groups) =>
    new Map(
      groups.flatMap((group, rank) =>
        group
          ? [[rank, { pid: 1, groups: [{ id: "node/0", ranks: [0, 1, 2, 3], serial: 0, ...group }] }]]
          : [],
      ),
    );
  const missing = (...groups) =>
    Object.fromEntries([...findWaits(activities(...groups))].map(([rank, wait]) => [rank, wait.missing]));
  // Rank 1 has left the broadcast already, and rank 3 does not answer.
  expect(missing({ started: 5, running: "broadcast" }, { started: 5 }, { started: 4 }, undefined)).toEqual({
    0: [2, 3],
  });
  expect(
    missing({ started: 5, running: "recv", peer: 2 }, { started: 5 }, { started: 5 }, { started: 5 }),
  ).toEqual({ 0: [2] });
  // In Python, a backward pass is a wait only if another rank is behind.
  const backward = { started: 9, mayBeWaiting: true };
  expect(missing(backward, backward, backward, backward)).toEqual({});
  expect(missing(backward, backward, { started: 8 }, backward)).toEqual({ 0: [2], 1: [2], 3: [2] });
});
