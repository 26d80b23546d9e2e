import { expect, test } from "vitest";
import { useNetwork } from "../../helpers/network.js";
import { requires } from "../../helpers/python.js";
import { testScenarios, useProject } from "../../helpers/scenarios.js";
import { expectFourPlaces, expectTokenHidden, placesIn, PRINT_PLACE, SUM_SCRIPT } from "./helpers/checks.js";
import { hasMpiOverSsh, useSshd } from "./helpers/sshd.js";

requires(hasMpiOverSsh, "Open MPI, sshd, Python with PyTorch, and root")("Open MPI over sshd", () => {
  const network = useNetwork(3);
  const { driver, hosts } = network;
  useSshd(network);
  const start = useProject(network, () => ({ cluster: { kind: "mpi", hosts: ["host0", "host1"] } }));
  testScenarios(network, start);

  test("takes a hostfile, and fills each node before the next", async () => {
    const cluster = {
      hosts: undefined,
      hostfile: driver.write("hostfile", "host1 slots=8\nhost0 slots=8\n"),
    };
    const { error, report } = await start("describeRank", {
      cluster,
      numProcesses: 3,
      processesPerNode: 2,
    }).outcome();
    expect(error).toBeUndefined();
    expect(placesIn(report)).toEqual(["0 host1 0", "1 host1 1", "2 host0 0"]);
  });

  test("a hostfile's slots place the ranks, and each has its own place in Open MPI's variables", async () => {
    const cluster = {
      hosts: undefined,
      hostfile: driver.write("slots", "\uFEFFhost1 slots=2\r\ndriver\r\n"),
    };
    const { error, report } = await start("describeRank", { cluster, numProcesses: undefined }).outcome();
    expect(error).toBeUndefined();
    expect(placesIn(report)).toEqual(["0 host1 0", "1 host1 1", "2 driver 0"]);
    expect(report.map(({ metrics }) => metrics.openMpi).sort()).toEqual(["0/3 0/2", "1/3 1/2", "2/3 0/1"]);
  });

  test("with no hosts, runs all ranks here, and says what is missing if they are not to share a host", async () => {
    const cluster = { hosts: undefined };
    const { report, notice } = await start("describeRank", { cluster }).outcome();
    expect(placesIn(report)).toEqual(["0 driver 0", "1 driver 1"]);
    expect(notice).toEqual([expect.stringContaining("all 2 ranks run on this host")]);
    const { error } = await start("describeRank", { cluster, processesPerNode: 1 }).outcome();
    expect(error.message).toMatch(/needs 2 hosts, and mpirun knows of fewer. Give the cluster hosts/);
  });

  test("names a host that ssh cannot reach", async () => {
    const { error } = await start("wait", { cluster: { hosts: ["host0", "10.77.0.50"] } }).outcome();
    expect(error.message).toMatch(/ssh: connect to host 10.77.0.50 port 22: No route to host/);
  });

  test("names a host whose agent is killed, and resumes on new agents from the driver's checkpoint", async () => {
    const job = start("resume", { maxRestarts: 1 });
    await job.saw("] waiting", 2);
    expectTokenHidden(network, job.output);
    hosts[1].kill("main.js agent");
    const { error, restart, report } = await job.outcome();
    expect(error).toBeUndefined();
    expect(restart).toEqual([expect.stringMatching(/^The job lost the host host1: /)]);
    expect(report.map(({ metrics }) => metrics.resumed)).toEqual([undefined, "step 7", "step 7"]);
  });

  test("after a host's cable is pulled, a restart takes a spare, or else waits for that host", async () => {
    for (const names of [
      ["host0", "host1", "host2"],
      ["host0", "host1"],
    ]) {
      const job = start("resume", { maxRestarts: 1, hostTimeoutMs: 3000, cluster: { hosts: names } });
      await job.saw("] waiting", 2);
      hosts[1].plug("down");
      hosts[1].kill("main.js agent");
      await (names.length === 3 ? job.done : job.saw("No hosts for the restart yet")).finally(() =>
        hosts[1].plug("up"),
      );
      const { error, report } = await job.outcome();
      expect(error).toBeUndefined();
      expect(report.flatMap(({ metrics }) => metrics.host ?? []).sort()).toEqual(["host0", names.at(-1)]);
    }
  });

  test("a driver that is killed takes its job with it", async () => {
    const job = start("wait");
    await job.saw("] waiting", 2);
    driver.kill("drive.js");
    await network.untilClean();
  });

  test("a script under plain mpirun joins a group, given only the master's name and port", async () => {
    const mpirun =
      "mpirun --allow-run-as-root --host host0:2,host1:2 -x MASTER_ADDR=host0 -x MASTER_PORT=29500";
    const { done } = driver.spawn([...mpirun.split(" "), "--bind-to", "none", process.execPath, SUM_SCRIPT]);
    expect(await done).toMatchObject({ code: 0, stdout: "sum 10\n".repeat(4) });
  });

  test("under plain mpirun, every reader finds the same rank, in Python too", async () => {
    const mpirun =
      "mpirun --allow-run-as-root --host host0:2,host1:2 -x MASTER_ADDR=host0 -x MASTER_PORT=29501";
    expectFourPlaces(await driver.spawn([...mpirun.split(" "), "--bind-to", "none", ...PRINT_PLACE]).done);
  });
});
