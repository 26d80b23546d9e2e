import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findProgram } from "#lib/support/system/programs.js";
import { afterEach, beforeAll, describe, expect, test } from "vitest";
import { cli, packageRoot, until } from "../../../helpers/sandbox.js";
import { testTutorialsOnSlurm } from "../../docs/cluster-steps.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";
import { testScenarios, useProject } from "../../helpers/scenarios.js";
import { startSlurm } from "../../helpers/slurm.js";
import { expectFourPlaces, expectTokenHidden, placesIn, PRINT_PLACE, SUM_SCRIPT } from "./helpers/checks.js";
import { testDetachedJobs } from "./helpers/detached-on-slurm.js";
import { hasHorovod, HOROVOD, HOROVOD_SCRIPT } from "./helpers/horovod.js";

const WHOLE_NODES = { numProcesses: 4, processesPerNode: 2, cluster: { cpusPerProcess: 4 } };

/** Says where it runs, through a module of its own, and saves a model. */
const TRAIN_PY = `
import os, where
print(where.describe())
if os.environ["RANK"] == "0":
    open("model.pt", "w").write("weights")`;
const WHERE_PY = `
import os, socket
from torch_distributor import get_context
def describe():
    names = ["CUDA_VISIBLE_DEVICES", "SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"]
    return " ".join([socket.gethostname(), get_context().device, *(os.environ.get(name, "-") for name in names)])`;

/** What `TRAIN_PY` prints on two hosts, if each has this many GPUs and a rank for each. */
const onGpus = (count: number, cores: string) =>
  Array.from({ length: 2 * count }, (_, rank) => {
    const visible = Array.from({ length: count }, (_, gpu) => gpu).join();
    return `[rank ${rank}] host${Math.floor(rank / count)} cuda:${rank % count} ${visible} ${cores}`;
  });
const linesOf = (text: string) => text.trimEnd().split("\n").sort();

const available =
  hasPython && canMakeHosts && ["slurmctld", "slurmd", "srun", "munged"].every((name) => findProgram(name));

requires(available, "Slurm, Python with PyTorch, and root")("Slurm with two nodes and a spare", () => {
  const network = useNetwork(3);
  const { driver, hosts } = network;
  const queue = () => driver.run("squeue", "--noheader", "--format=%j %T").trim();

  beforeAll(async () => {
    await startSlurm(network);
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
    const running = start("wait", { ...WHOLE_NODES, maxRestarts: 3 });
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
    const job = start("wait", { ...WHOLE_NODES, maxRestarts: 1 });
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

  describe("with declared GPUs, and a stand-in for nvidia-smi", () => {
    let cwd: string;
    let env: NodeJS.ProcessEnv;
    const command = (...args: string[]) => [process.execPath, cli, ...args];
    const run = (...flags: string[]) => command("run", "--outputs=model.pt", ...flags, "train.py");
    const inAllocation = (header: string, argv: string[]) =>
      driver.spawn(["salloc", "--quiet", "--nodes=2", ...header.split(" "), ...argv], { cwd, env }).done;

    beforeAll(() => {
      cwd = join(network.shared, "gpus");
      const bin = join(cwd, "node_modules/.bin");
      mkdirSync(bin, { recursive: true });
      const write = (path: string, text: string) => writeFileSync(path, text, { mode: 0o755 });
      write(join(bin, "torch-distributor"), `#!/bin/sh\nexec ${command().join(" ")} "$@"`);
      write(
        join(bin, "nvidia-smi"),
        '#!/bin/sh\nfor n in 0 1 2 3; do echo "GPU $n: A100 (UUID: GPU-$n)"; done',
      );
      write(join(cwd, "train.py"), TRAIN_PY);
      write(join(cwd, "where.py"), WHERE_PY);
      env = { PATH: `${bin}:${process.env.PATH}`, PYTHON_EXEC: python };
    });

    test("the batch script in the docs gives each of 8 ranks a GPU, and brings back the model", async () => {
      const page = readFileSync(join(packageRoot, "docs/clusters.md"), "utf8");
      writeFileSync(join(cwd, "train.sbatch"), /```sh\n(#!\/bin\/bash\n#SBATCH.*?)```/s.exec(page)![1]);
      const { code } = await driver.spawn(["sbatch", "--wait", "train.sbatch"], { cwd, env }).done;
      const log = readdirSync(cwd).find((name) => /^slurm-\d+\.out$/.test(name))!;
      expect(linesOf(readFileSync(join(cwd, log), "utf8"))).toEqual(onGpus(4, "8 2"));
      expect(code).toBe(0);
      expect(readFileSync(join(cwd, "model.pt"), "utf8")).toBe("weights");
    });

    test.each([
      ["slurm", "--ntasks-per-node=1 --gres=gpu:2 --cpus-per-task=6", 2, "6 6"],
      ["slurm", "--gpus=4 --ntasks-per-gpu=1", 2, "2 -"],
      ["mpi", "--ntasks-per-node=2 --gpus-per-task=1", 2, "2 -"],
    ])("--cluster %s takes its size and GPUs from an allocation of %s", async (kind, header, gpus, cores) => {
      const { stdout, stderr } = await inAllocation(header, run(`--cluster=${kind}`));
      expect(linesOf(stdout), stderr).toEqual(onGpus(gpus, cores));
    });

    test("says so when nodes differ in their GPUs, and when ranks end up on the CPU", async () => {
      const { stdout, stderr } = await inAllocation("--gpus=5", run("--cluster=slurm", "--nproc-per-node=2"));
      expect(stdout.match(/ cpu 0 /g), stderr).toHaveLength(4);
      expect(stderr).toMatch(/nodes have from 1 to 4 GPUs.*--gpus-per-node/);
      expect(stderr).toMatch(/every rank's device is "cpu", because .* n0 has 1 /);
    });

    test("a command that srun starts on each node trains once", async () => {
      const { code, stdout, stderr } = await inAllocation("--gpus-per-node=1", [
        "srun",
        ...run("--cluster=slurm"),
      ]);
      expect(linesOf(stdout), stderr).toEqual(onGpus(1, "1 -"));
      expect(stderr).toContain("task 1 of srun leaves the job to task 0");
      expect(code).toBe(0);
    });

    test("a model that a rank saves when Slurm ends the job still comes back", async () => {
      const script = "trap 'echo last > saved.pt; exit' TERM; echo waiting; while :; do sleep 1 & wait; done";
      const argv = command("run", "--cluster=slurm", "--outputs=saved.pt", "--no-python", "sh", "-c", script);
      const job = driver.spawn(argv, { cwd, env });
      await job.saw("waiting");
      driver.run("scancel", "--name=torch-distributor");
      expect((await job.done).stderr).toMatch(/Slurm job \d+ was cancelled/);
      expect(readFileSync(join(cwd, "saved.pt"), "utf8")).toBe("last\n");
    });

    test("the typed options are those of the new allocation", async () => {
      const options =
        "time=1:30:00 account=lab qos=normal memory=1G cpusPerProcess=3 gpuType=a100 jobName=mine";
      const flags = options.split(" ").map((option) => `--cluster-option=${option}`);
      const show = ["--no-python", "sh", "-c", "scontrol show job $SLURM_JOB_ID"];
      const argv = command("run", "--cluster=slurm", ...flags, "--nproc-per-node=2", ...show);
      const { stdout, stderr } = await driver.spawn(argv, { cwd, env }).done;
      const expected =
        "TimeLimit=01:30:00 Account=lab MinMemoryNode=1G NumCPUs=6 TresPerNode=gres:gpu:a100:2 JobName=mine";
      expect(stdout.split(/\s+/), stderr).toEqual(expect.arrayContaining(expected.split(" ")));
    });

    test("doctor checks each host, and all-reduces between them", async () => {
      const argv = command("doctor", "--json", "--cluster=slurm", "--cluster-option=gpuType=a100");
      const { code, stdout } = await driver.spawn(argv, { cwd, env }).done;
      expect(code, stdout).toBe(0);
      const findings = JSON.parse(stdout);
      expect(findings.filter(({ subject }) => subject === "GPUs")).toMatchObject(
        ["host0", "host1"].map((host) => ({ host, detail: expect.stringMatching(/^1 visible/) })),
      );
      expect(findings.at(-1)).toMatchObject({ status: "ok", detail: "2 ranks agree that 1 + 2 is 3" });
    });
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
