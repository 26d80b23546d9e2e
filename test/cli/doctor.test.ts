import { expect, test } from "vitest";
import { locateAddon } from "#lib/addon/layout.js";
import { cli, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

async function doctor(env = {}, nodeFlags: string[] = []) {
  const { code, stdout } = await sandbox.node([...nodeFlags, cli, "doctor", "--json"], { env }).done;
  return { code, ...Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.subject, finding])) };
}

const finding = (status: string, detail: string, fix?: string) => ({
  status,
  detail: expect.stringContaining(detail),
  ...(fix && { fix: expect.stringContaining(fix) }),
});

test("a sound installation passes, with a real all-reduce on each backend", async () => {
  const { code, stdout } = await sandbox.node([cli, "doctor"]).done;
  expect(code, stdout).toBe(0);
  expect(stdout).toContain(locateAddon().libtorch.root);
  expect(stdout.match(/^ok +All-reduce \(\w+\) +2 ranks agree/gm)).toHaveLength(2);
  expect(stdout).toMatch(/Shared memory +\d+ MiB/);
});

test("what is there is named, and each thing that is not has a fix", async () => {
  // Stand-ins, which the doctor only finds or asks for a line.
  sandbox.write("bin/nvidia-smi", '#!/bin/sh\necho "GPU 0: NVIDIA A100 (UUID: GPU-0)"');
  const srun = sandbox.write("bin/srun", "");
  const sparkSubmit = sandbox.write("spark/bin/spark-submit", "");
  const env = {
    PATH: sandbox.path("bin"),
    PYTHON_EXEC: "no-such-python",
    CUDA_VISIBLE_DEVICES: undefined,
    SPARK_HOME: sandbox.path("spark"),
    TORCH_DISTRIBUTOR_BUILD_DIR: sandbox.path("build"),
  };
  expect(await doctor(env)).toMatchObject({
    code: 1,
    libtorch: finding("problem", "none", "torch-distributor setup"),
    Addon: finding("problem", "has not been built", "torch-distributor setup"),
    "Build tools": finding("note", "CMake", "apt-get install"),
    GPUs: finding("note", "1 visible", "setup --cuda"),
    Python: finding("note", "no-such-python", "PYTHON_EXEC"),
    Slurm: finding("ok", srun),
    MPI: finding("note", "no mpirun", "Open MPI"),
    Spark: finding("ok", sparkSubmit),
    Kubernetes: finding("note", "no kubectl", "install kubectl"),
  });
});

test("a backend that fails is a problem, with its cause", async () => {
  expect(await doctor({ GLOO_SOCKET_IFNAME: "nowhere0" })).toMatchObject({
    code: 1,
    "All-reduce (shm)": { status: "ok" },
    "All-reduce (gloo)": finding("problem", "nowhere0", "GLOO_SOCKET_IFNAME"),
  });
});

test("an unsupported platform is the one problem", async () => {
  const standIn = sandbox.write(
    "darwin.cjs",
    `Object.defineProperty(process, "platform", { value: "darwin" });`,
  );
  const { code, ...findings } = await doctor({}, ["--require", standIn]);
  expect(code).toBe(1);
  expect(Object.values(findings).filter(({ status }) => status === "problem")).toMatchObject([
    finding("problem", "this is darwin", "container"),
  ]);
});

test("a cluster that starts no job is a problem, in its engine's words", async () => {
  const srun = sandbox.write("srun", "#!/bin/sh\necho invalid partition; exit 1");
  const flags = [
    "--cluster=slurm",
    `--cluster-option=program=${srun}`,
    "--cluster-option=driverAddress=127.0.0.1",
  ];
  const { code, stdout } = await sandbox.node([cli, "doctor", ...flags]).done;
  expect(stdout).toMatch(/^problem +Cluster +srun ended with code 1.*invalid partition/s);
  expect(code).toBe(1);
});
