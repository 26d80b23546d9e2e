import { readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { getContext } from "torch-distributor";
import { collect, failureOf, quiet, until, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm } from "../../helpers/stand-in-slurm.js";

// The real engines are in test/engines/jobs/clusters. Here a shell script stands in for srun.
const sandbox = useSandbox();

const onStandIn = (script, options) => onStandInSlurm(sandbox, script, options);

test.each([
  [{ cluster: { kind: "mpi", hosts: ["a"] } }, /2 processes need 2 hosts, but the cluster has 1/],
  [{ cluster: { kind: "mpi", hosts: ["a", "b"], hostfile: "hosts" } }, /hosts or a hostfile, but not both/],
  [{ cluster: { kind: "mpi", hosts: ["a:2", "b:2"] } }, /without slots/],
  [{ cluster: { kind: "mpi", hosts: ["-oProxyCommand=x", "b"] } }, /cluster.hosts to be names/],
  [{ cluster: { kind: "spark" }, framework: "horovod" }, /Spark cannot start MPI processes/],
  [{ cluster: { kind: "slurm", program: "no-such-srun" } }, /no-such-srun was not found/],
  [{ cluster: { kind: "mpi", hostfile: "absent" } }, /The hostfile absent cannot be read/],
  [{ cluster: { kind: "slurm", memory: "64" } }, /cluster.memory to be a whole number with a unit/],
  [{ cluster: { kind: "slurm", time: "2h" } }, /cluster.time to be minutes/],
  [{ localMode: false }, /no cluster is given and this is no Slurm allocation/],
])("%j is refused", async (options, message) => {
  vi.stubEnv("SLURM_JOB_ID", undefined);
  await expect(async () => quiet(options).run(() => {})).rejects.toThrow(message);
});

test("every rank's value comes back, in the engine's order of the nodes", async () => {
  const distributor = onStandIn('SLURM_PROCID=1 "$@" & SLURM_PROCID=0 "$@"; wait', {
    numProcesses: 3,
    processesPerNode: 2,
  });
  expect(await distributor.runAll(() => getContext().nodeRank)).toEqual([0, 0, 1]);
});

test("in an allocation, srun does not get the header's settings for one task, and the ranks do", async () => {
  // Slurm 23.11 and later take these two for options, and the real one in our tests is older.
  const variables = { SLURM_CPUS_PER_TASK: "8", SLURM_TRES_PER_TASK: "cpu=8,gres/gpu=1" };
  const fromSrun = { SLURM_JOB_ID: "7", SLURM_STEP_NUM_TASKS: "2", SLURM_PROCID: "1" };
  for (const [name, value] of Object.entries({ ...variables, ...fromSrun })) vi.stubEnv(name, value);
  sandbox.write("scontrol", "#!/bin/sh\necho '  Nodes=n0 CPU_IDs=0-7 Mem=1 GRES=gpu:1(IDX:0)'");
  const script = `echo "$SLURM_CPUS_PER_TASK$SLURM_TRES_PER_TASK$FLAGS" > ${sandbox.path("seen")}
    export $(grep -o 'SLURM_[^ ]*' <<< "$FLAGS"); SLURM_PROCID=0 exec "$@"`;
  const distributor = onStandIn(script, { numProcesses: undefined });
  const notices = collect(distributor, "notice");
  expect(await distributor.run(() => ({ ...process.env }))).toMatchObject(variables);
  expect(sandbox.read("seen")).toMatch(/^ --nodes=1 .*--whole --overlap --gres=gpu:1 /);
  expect(notices).toEqual([{ message: expect.stringContaining("start the driver without srun") }]);
});

test("an engine that refuses the job fails it, in its own words", async () => {
  expect(await failureOf(onStandIn("echo over quota >&2; exit 3").run(() => {}))).toMatchObject({
    reason: "failed",
    message: "srun ended with code 3 before the job began. Its last lines:\n  over quota",
  });
});

test("a restart that the engine goes on refusing does not hide the loss that led to it", async () => {
  const agent = sandbox.path("agent");
  const script = `[ -e ${agent} ] && exit 3; echo $$ > ${agent}; SLURM_PROCID=0 SLURMD_NODENAME=n0 exec "$@"`;
  const job = onStandIn(script, { numProcesses: 1, maxRestarts: 1, hostTimeoutMs: 2000 }).start(
    sandbox.write("wait.js", "console.log('waiting'); setInterval(() => {}, 1000);"),
  );
  job.once("log", () => process.kill(Number(sandbox.read("agent")), "SIGTERM"));
  expect(await failureOf(job.result)).toMatchObject({
    reason: "host-lost",
    message: expect.stringMatching(
      /^The job lost the host n0: its agent got SIGTERM.\nIt could not restart: srun ended with code 3/,
    ),
  });
});

test("a cancel while the job is queued ends the engine's command and all that it started", async () => {
  const job = onStandIn('setsid sleep 1000 & echo "srun: job 7 queued and waiting"; wait').start(() => {});
  const notices = collect(job, "notice");
  await until(() => expect(notices).toEqual([{ message: "Slurm job 7 is waiting in the queue." }]));
  job.cancel();
  expect((await failureOf(job.result)).reason).toBe("aborted");
  expect(sandbox.processes()).toEqual([]);
});

test("a host's log files arrive while its ranks run", async () => {
  const options = { numProcesses: 1, logDir: sandbox.path("logs") };
  const job = onStandIn('SLURM_PROCID=0 SLURMD_NODENAME=n0 exec "$@"', options).start(() => {
    console.log("live");
    for (;;);
  });
  const log = () =>
    sandbox.read("logs", readdirSync(sandbox.path("logs"))[0], "node_0/attempt_0/0/stdout.log");
  await until(() => expect(log()).toBe("live\n"));
  const stack = expect.arrayContaining([expect.stringContaining("submitted.test.ts")]);
  await until(async () => expect((await job.status()).ranks).toMatchObject([{ host: "n0", stack }]));
  job.cancel();
  await failureOf(job.result);
  expect(log()).toBe("live\n");
});

test("log files that cannot be brought back are named, and the job keeps its result", async () => {
  const logDir = sandbox.write("not-a-folder", "");
  const distributor = onStandIn('SLURM_PROCID=0 SLURMD_NODENAME=n0 exec "$@"', { numProcesses: 1, logDir });
  const notices = collect(distributor, "notice");
  expect(await distributor.run(() => (console.log("lost"), 7))).toBe(7);
  expect(notices).toEqual([
    { message: expect.stringMatching(/its record is incomplete: .*ENOTDIR/) },
    { message: expect.stringMatching(/log files are incomplete: .*stdout\.log.*ENOTDIR/) },
    { message: expect.stringMatching(/^Not all log files of n0 came back: .*ENOTDIR/) },
  ]);
});
