import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import { collect, failureOf, quiet, until, useSandbox } from "../../../helpers/sandbox.js";
import { onStandInSlurm } from "../../../helpers/stand-in-slurm.js";
import { serverIn, token } from "../../../remote/helpers/server.js";

const sandbox = useSandbox();

/** A stand-in for a cluster of two nodes, on which a second job waits in the queue. It counts its allocations. */
const twoNodes = () => `
  exec 9> ${sandbox.path("nodes")}; flock 9; echo -n + >> ${sandbox.path("allocations")}
  for node in 0 1; do SLURM_PROCID=$node SLURMD_NODENAME=n$node "$@" & done; wait`;

test("a cluster's hosts serve run after run, each with its own checkpoints and today's files", async () => {
  const options = {
    reuseRanks: true,
    cwd: sandbox.folder,
    files: ["data.txt"],
    logDir: sandbox.path("logs"),
  };
  await using distributor = onStandInSlurm(sandbox, twoNodes(), options);
  async function train() {
    const group = await initProcessGroup();
    const resumed = getCheckpoint() !== undefined;
    await group.barrier();
    mkdirSync("saved", { recursive: true });
    writeFileSync("saved/weights", "");
    if (group.rank === 0) await report({}, { checkpoint: "saved" });
    await group.barrier();
    return { resumed, saved: !!getCheckpoint(), data: readFileSync("data.txt", "utf8"), pid: process.pid };
  }
  sandbox.write("data.txt", "old");
  const first = await distributor.runAll(train);
  expect(first).toMatchObject(Array(2).fill({ resumed: false, saved: true, data: "old" }));
  expect(await distributor.runAll(train)).toEqual(first);

  sandbox.write("data.txt", "new");
  const edited = await distributor.runAll(train);
  expect(edited.map(({ data }) => data)).toEqual(["new", "new"]);
  await failureOf(distributor.run(() => getContext().rank === 1 && process.exit(3)));
  const pids = await distributor.runAll(() => process.pid);
  expect(pids.filter((pid) => edited.some((each) => each.pid === pid))).toEqual([]);

  // The second leaves the queue when the first has finished, or it would wait for ever.
  const overlapping = await Promise.all([
    distributor.run(() => process.pid),
    distributor.run(() => process.pid),
  ]);
  expect(overlapping).toEqual([pids[0], pids[0]]);
  expect(sandbox.read("allocations")).toBe("+");
});

test("hosts that were lost while idle are replaced, at the cost of no restart", async () => {
  await using distributor = onStandInSlurm(sandbox, twoNodes(), { reuseRanks: true });
  const restarts = collect(distributor, "restart");
  const agent = await distributor.run(() => process.ppid);
  process.kill(agent, "SIGTERM");
  await until(() => expect(sandbox.processes()).not.toContain(agent));
  expect(await distributor.runAll(() => getContext().restartCount)).toEqual([0, 0]);
  expect([sandbox.read("allocations"), restarts]).toEqual(["++", []]);
});

const driverOn = (cluster) =>
  sandbox.write(
    "driver.js",
    `import { TorchDistributor } from "torch-distributor";
    const distributor = new TorchDistributor({ reuseRanks: true, numProcesses: 2, cluster: ${JSON.stringify(cluster)} });
    const run = () => distributor.run(() => process.pid);
    console.log((await run()) === (await run()));`,
  );

test("a driver that never calls close() exits, and gives its nodes back first", async () => {
  onStandInSlurm(sandbox, twoNodes());
  const driver = driverOn({ kind: "slurm", program: sandbox.path("srun"), driverAddress: "127.0.0.1" });
  expect(await sandbox.node([driver]).done).toMatchObject({ code: 0, stdout: "true\n" });
  expect(sandbox.leftovers()).toEqual([]);
});

test("a server keeps ranks too, and no longer than its limit on run time", async () => {
  await serverIn(sandbox).withServer(
    async ({ address, server }) => {
      const cluster = { kind: "remote", address, token };
      await using distributor = quiet({ reuseRanks: true, numProcesses: 1, cluster });
      const first = await distributor.run(() => process.pid);
      expect(await sandbox.node([driverOn(cluster)]).done).toMatchObject({ code: 0, stdout: "true\n" });
      await server.saw("ended", 2);
      expect(await distributor.run(() => process.pid)).not.toBe(first);
    },
    "--max-run-time",
    "8",
  );
});
