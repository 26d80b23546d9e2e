import { randomBytes } from "node:crypto";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findProgram } from "#lib/support/system/programs.js";
import { afterEach, beforeAll, expect, test } from "vitest";
import { until } from "../../../helpers/sandbox.js";
import { testTutorialsOnSlurm } from "../../docs/cluster-steps.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, requires } from "../../helpers/python.js";
import { testScenarios, useProject } from "../../helpers/scenarios.js";
import { expectFourPlaces, expectTokenHidden, placesIn, PRINT_PLACE, SUM_SCRIPT } from "./helpers/checks.js";
import { testDetachedJobs } from "./helpers/detached-on-slurm.js";
import { hasHorovod, HOROVOD, HOROVOD_SCRIPT } from "./helpers/horovod.js";

const configuration = ({ disk, driver, hosts }) => `
ClusterName=test
SlurmctldHost=${driver.name}(${driver.address})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=${disk}/munge.sock
StateSaveLocation=${disk}/state
SlurmdSpoolDir=${disk}/spool
SlurmctldPidFile=${disk}/slurmctld.pid
SlurmdPidFile=${disk}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
SchedulerParameters=sched_interval=1
${hosts.map(({ name, address }, index) => `NodeName=n${index} NodeHostname=${name} NodeAddr=${address} CPUs=2`).join("\n")}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=n0,n1 PriorityTier=2 State=UP
PartitionName=main Nodes=n0,n1 Default=YES State=UP
PartitionName=requeued Nodes=n0,n1 PreemptMode=REQUEUE State=UP
PartitionName=spare Nodes=ALL State=UP
`;

const available =
  hasPython && canMakeHosts && ["slurmctld", "slurmd", "srun", "munged"].every((name) => findProgram(name));

requires(available, "Slurm, Python with PyTorch, and root")("Slurm with two nodes and a spare", () => {
  const network = useNetwork(3);
  const { driver, hosts } = network;
  const queue = () => driver.run("squeue", "--noheader", "--format=%j %T").trim();

  beforeAll(async () => {
    network.env.SLURM_CONF = join(network.shared, "slurm.conf");
    writeFileSync(network.env.SLURM_CONF, configuration(network));
    const key = randomBytes(1024);
    for (const host of [driver, ...hosts]) {
      const files = ["socket=munge.sock", "pid-file=munge.pid", "seed-file=munge.seed"];
      const flags = files.map((file) => `--${file.replace("=", `=${network.disk}/`)}`);
      await host
        .spawn([
          "munged",
          "--foreground",
          "--force",
          `--key-file=${host.write("munge.key", key, 0o400)}`,
          ...flags,
        ])
        .saw("Created");
    }
    await driver.spawn(["slurmctld", "-D", "-c"]).saw("Running as primary controller");
    for (const [index, host] of hosts.entries()) host.spawn(["slurmd", "-D", "-N", `n${index}`]);
    await until(() =>
      expect(driver.run("sinfo", "--noheader", "--partition=spare", "--format=%D %T")).toBe("3 idle\n"),
    );
  });
  afterEach(() => until(() => expect(queue()).toBe("")));

  const start = useProject(network, () => ({ cluster: { kind: "slurm", partition: "main" } }));
  testScenarios(network, start);
  testTutorialsOnSlurm(network);
  testDetachedJobs(network);

  test("says that a job waits in the queue, and takes it out on a cancel or when its driver is killed", async () => {
    const running = start("wait", { processesPerNode: 2, numProcesses: 4, maxRestarts: 3 });
    await running.saw("] waiting", 4);
    expectTokenHidden(network, running.output);

    const cancelled = start("wait");
    await cancelled.saw("is waiting in the queue");
    cancelled.cancel();
    expect(await cancelled.outcome()).toMatchObject({
      error: { reason: "aborted" },
      notice: [expect.stringMatching(/^Slurm job \d+ is waiting in the queue\.$/)],
    });
    expect(queue()).toBe("torch-distributor RUNNING");

    await start("fail").saw("is waiting in the queue");
    driver.kill("drive.js fail");
    await until(() => expect(queue()).toBe("torch-distributor RUNNING"));

    driver.run("scancel", "--name=torch-distributor");
    expect(await running.outcome()).toMatchObject({
      error: { reason: "aborted", message: expect.stringMatching(/^Slurm job \d+ was cancelled\.$/) },
      restart: [],
    });
  });

  test("a job that is preempted is submitted again, and one that reaches its time limit says so", async () => {
    const job = start("wait", { maxRestarts: 1, numProcesses: 4, processesPerNode: 2 });
    await job.saw("] waiting", 4);
    await driver.spawn(["srun", "--partition=urgent", "--nodes=2", "true"]).done;
    await job.saw("] waiting", 8);
    const id = driver
      .run("squeue", "--noheader", "--name=torch-distributor", "--states=R", "--format=%i")
      .trim();
    driver.run("scontrol", "update", `JobId=${id}`, "EndTime=now+1");
    expect(await job.outcome()).toMatchObject({
      restart: [expect.stringMatching(/^Slurm ended job \d+ due to preemption\.$/)],
      error: { reason: "timeout", message: `Slurm ended job ${id} due to time limit.` },
    });
  });

  test("under sbatch, ranks get each signal once, and their last checkpoint outlasts the driver", async () => {
    const [log, storagePath] = ["batch.log", "kept"].map((name) => join(network.shared, name));
    cpSync(driver.path("project"), join(network.shared, "project"), {
      recursive: true,
      verbatimSymlinks: true,
    });
    const options = JSON.stringify({ localMode: false, numProcesses: 2, storagePath });
    const script = `cd ${network.shared}/project; sleep 1000 | ${process.execPath} drive.js saveOnSignal '${options}'`;
    const id = driver.run("sbatch", "--parsable", "--nodes=2", `--output=${log}`, `--wrap=${script}`).trim();
    await until(() => expect(readFileSync(log, "utf8").match(/waiting/g)).toHaveLength(2));
    driver.run("scancel", "--signal=USR1", id);
    await sleep(500);
    driver.run("scancel", id);
    await until(() => expect(queue()).toBe(""));
    expect(
      [0, 1].map((rank) => readFileSync(join(storagePath, `checkpoint_000000/${rank}`), "utf8")),
    ).toEqual(["SIGUSR1,SIGTERM", "SIGUSR1,SIGTERM"]);
  });

  test("inside an allocation, a restart leaves out the node that was lost", async () => {
    const under = ["salloc", "--partition=spare", "--nodes=3", "--exclusive"];
    const job = start("resume", { cluster: null, localMode: false, maxRestarts: 1 }, { under });
    await job.saw("] waiting", 2);
    hosts[0].kill("main.js agent");
    const { error, report } = await job.outcome();
    expect(error).toBeUndefined();
    expect(report.flatMap(({ metrics }) => metrics.host ?? []).sort()).toEqual(["host1", "host2"]);
  });

  test("names a node whose agent is killed, and resumes in a new allocation", async () => {
    const job = start("resume", { maxRestarts: 1 });
    await job.saw("] waiting", 2);
    hosts[0].kill("main.js agent");
    const { error, restart, report } = await job.outcome();
    expect(error).toBeUndefined();
    expect(restart).toEqual([
      expect.stringMatching(/^The job lost the host n0: srun: error: n0: task 0: Killed/),
    ]);
    expect(report.map(({ metrics }) => metrics.resumed)).toEqual([undefined, "step 7", "step 7"]);
  });

  test("uses the allocation that it finds itself in", async () => {
    const options = { cluster: null, localMode: false, numProcesses: 3, processesPerNode: 2 };
    const { error, report } = await start("describeRank", options, {
      under: ["salloc", "--nodes=2", "--exclusive"],
    }).outcome();
    expect(error).toBeUndefined();
    expect(placesIn(report)).toEqual(["0 host0 0", "1 host0 1", "2 host1 0"]);
  });

  requires(hasHorovod, "Horovod")("with Horovod", () => {
    test("completes an all-reduce over Slurm's PMI", async () => {
      const cluster = { args: ["--mpi=pmi2"] };
      const { error, lines } = await start(HOROVOD_SCRIPT, { ...HOROVOD, cluster }).outcome();
      expect(error).toBeUndefined();
      expect(lines).toEqual([0, 1].map((rank) => `[rank ${rank}] sum 3 on a node of 1`));
    });
  });

  test("passes on what Slurm has against a job", async () => {
    const { error } = await start("wait", { cluster: { partition: "absent" } }).outcome();
    expect(error.reason).toBe("failed");
    expect(error.message).toMatch(/^srun ended with code 1 before the job began.*invalid partition/s);
  });

  test("a script under plain srun joins a group, given only the master's name and port", async () => {
    const env = { MASTER_ADDR: "host0", MASTER_PORT: "29500" };
    const { done } = driver.spawn(
      ["srun", "--nodes=2", "--ntasks-per-node=2", process.execPath, SUM_SCRIPT],
      { env },
    );
    expect(await done).toMatchObject({ code: 0, stdout: "sum 10\n".repeat(4) });
  });

  test.each(["none", "pmi2"])("under plain srun --mpi=%s, every reader finds the same rank", async (mpi) => {
    const env = { MASTER_ADDR: "host0", MASTER_PORT: "29501" };
    const srun = ["srun", `--mpi=${mpi}`, "--nodes=2", "--ntasks-per-node=2"];
    expectFourPlaces(await driver.spawn([...srun, ...PRINT_PLACE], { env }).done);
  });

  test("every reader finds that a program in an sbatch script is alone", async () => {
    const log = join(network.shared, "sbatch.log");
    const sbatch = ["sbatch", "--wait", "--ntasks=4", `--output=${log}`, `--wrap=${PRINT_PLACE.join(" ")}`];
    await driver.spawn(sbatch).done;
    expect(readFileSync(log, "utf8")).toBe("0/1 0/1 0/1 0/1 local 0/1 node 0\n");
  });

  test("gives back the allocation of a node whose cable is pulled, and resumes on the spare", async () => {
    const job = start("resume", { cluster: { partition: "spare" }, maxRestarts: 1, hostTimeoutMs: 5000 });
    await job.saw("] waiting", 2);
    hosts[1].plug("down");
    // Left alone, it would wait two minutes for the driver. With the cable out, the driver cannot tell.
    hosts[1].kill("main.js agent");
    const { error, restart, report } = await job.outcome();
    // Slurm would get round to this after five minutes.
    driver.run("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=unplugged");
    expect(error).toBeUndefined();
    expect(restart).toEqual(["The job lost the host n1: nothing came from it for 5 s."]);
    expect(report.map(({ metrics }) => metrics.resumed)).toEqual([undefined, "step 7", "step 7"]);
  });
});
