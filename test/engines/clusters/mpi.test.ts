import { expect, test } from "vitest";
import { findProgram } from "#lib/native/setup/command.js";
import { canMakeHosts, useNetwork } from "../support/network.js";
import { hasPython, requires } from "../support/python.js";
import { testScenarios, useProject } from "../support/scenarios.js";
import { expectTokenHidden, SUM_SCRIPT } from "./support/checks.js";
import { hasSshd, useSshd } from "./support/sshd.js";

const available = hasPython && canMakeHosts && hasSshd && Boolean(findProgram("ompi_info"));

requires(available, "Open MPI, sshd, Python with PyTorch, and root")("Open MPI over sshd", () => {
  const network = useNetwork(2);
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
    expect(
      report.map(({ metrics: { rank, host, localRank } }) => `${rank} ${host} ${localRank}`).sort(),
    ).toEqual(["0 host1 0", "1 host1 1", "2 host0 0"]);
  });

  test("names a host whose agent is killed, and resumes on new agents from the driver's checkpoint", async () => {
    const job = start("resume", { maxRestarts: 1 });
    await job.saw("] waiting", 2);
    expectTokenHidden(network, job.output);
    process.kill(
      hosts[1].processes().find(({ command }) => command.endsWith("main.js agent")).pid,
      "SIGKILL",
    );
    const { error, restart, report } = await job.outcome();
    expect(error).toBeUndefined();
    expect(restart).toEqual([expect.stringMatching(/^The job lost the host host1: /)]);
    expect(report.map(({ metrics }) => metrics.resumed)).toEqual([undefined, "step 7", "step 7"]);
  });

  test("names a host whose cable is pulled, which ends its own part once it is back", async () => {
    const job = start("wait");
    await job.saw("] waiting", 2);
    hosts[1].plug("down");
    const { error, lines } = await job.outcome().finally(() => hosts[1].plug("up"));
    expect(error).toMatchObject({
      reason: "host-lost",
      message: "The job lost the host host1: nothing came from it for 20 s.",
    });
    expect(lines).toContain("[rank 0] stopped gracefully");
  });

  test("a driver that is killed takes its job with it", async () => {
    const job = start("wait");
    await job.saw("] waiting", 2);
    process.kill(driver.processes().find(({ command }) => command.includes("drive.js")).pid, "SIGKILL");
    await network.untilClean();
  });

  test("a script under plain mpirun joins a group, given only the master's name and port", async () => {
    const mpirun =
      "mpirun --allow-run-as-root --host host0:2,host1:2 -x MASTER_ADDR=host0 -x MASTER_PORT=29500";
    const { done } = driver.spawn([...mpirun.split(" "), "--bind-to", "none", process.execPath, SUM_SCRIPT]);
    expect(await done).toMatchObject({ code: 0, stdout: "sum 10\n".repeat(4) });
  });
});
