import { beforeEach, expect, test, vi } from "vitest";
import { getContext } from "torch-distributor";
import { findGpus } from "#lib/support/system/hardware.js";
import { libtorchInUse } from "#lib/addon/layout.js";
import { collect, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

// Stand-ins: an nvidia-smi that lists three GPUs, and a "Python" that prints its context.
beforeEach(() => {
  const listing = [0, 1, 2].map((index) => `echo "GPU ${index}: NVIDIA A100 (UUID: GPU-${index}abc)"`);
  sandbox.write("bin/nvidia-smi", ["#!/bin/sh", ...listing].join("\n"));
  sandbox.write("bin/python3", `#!/bin/sh\necho "$TORCH_DISTRIBUTOR_CONTEXT"`);
  vi.stubEnv("PATH", `${sandbox.path("bin")}:${process.env.PATH}`);
  vi.stubEnv("PYTHON_EXEC", undefined);
  vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
});

async function pythonDevices(options) {
  const distributor = quiet(options);
  const logs = collect(distributor, "log");
  await distributor.run(sandbox.write("train.py", ""));
  return logs.toSorted((a, b) => a.rank - b.rank).map(({ line }) => JSON.parse(line).device);
}

test.each([
  [undefined, ["0", "1", "2"]],
  ["2, 0", ["2", "0"]],
  ["GPU-1abc", ["GPU-1abc"]],
  ["1,7,2", ["1"]],
  ["-1", []],
  ["", []],
])("CUDA_VISIBLE_DEVICES=%s shows %j", async (visible, gpus) => {
  expect(await findGpus({ ...process.env, CUDA_VISIBLE_DEVICES: visible })).toEqual(gpus);
});

test("by default each rank gets its own GPU, or none does", async () => {
  expect(await pythonDevices({ env: { CUDA_VISIBLE_DEVICES: "2,0" } })).toEqual(["cuda:0", "cuda:1"]);
  expect(await pythonDevices({ env: { CUDA_VISIBLE_DEVICES: "2" } })).toEqual(["cpu", "cpu"]);
  expect(await pythonDevices({ useGpu: false })).toEqual(["cpu", "cpu"]);
});

test("a job that leaves GPUs unused says why, unless it was told to", async () => {
  async function noticesOf(options) {
    const distributor = quiet({ env: { CUDA_VISIBLE_DEVICES: "2" }, ...options });
    const notices = collect(distributor, "notice");
    await distributor.run(sandbox.write("train.py", ""));
    return notices.map(({ message }) => message);
  }
  expect(await noticesOf({})).toEqual([expect.stringMatching(/device is "cpu", because .* has 1 .* for 2/)]);
  expect(await noticesOf({ useGpu: false })).toEqual([]);
});

test("useGpu with too few GPUs gives their number", async () => {
  await expect(pythonDevices({ useGpu: true, numProcesses: 4 })).rejects.toThrow(/has 3 .* for 4/);
});

test.skipIf(libtorchInUse()?.variant === "cuda")(
  "a GPU is of no use to Node ranks without a CUDA addon",
  async () => {
    expect(await quiet().run(() => getContext().device)).toBe("cpu");
    await expect(quiet({ useGpu: true }).run(() => 1)).rejects.toThrow("setup --cuda");
  },
);

test("the command takes its rank count from the GPUs, and can show each rank only its own", async () => {
  const args = ["--nproc-per-node=gpu", "--virtual-local-rank", "--no-python", "sh", "-c"];
  const script = 'echo "$LOCAL_RANK $CUDA_VISIBLE_DEVICES"';
  const { stdout } = await sandbox.run([...args, script], { env: { CUDA_VISIBLE_DEVICES: "2,1" } }).done;
  expect(stdout.trim().split("\n").sort()).toEqual(["[rank 0] 0 2", "[rank 1] 0 1"]);
});

test.each([
  ["Failed to initialize NVML: Driver/library version mismatch", 1],
  ["No devices were found", 0],
])("an nvidia-smi that fails with %j gives %i notices", async (text, count) => {
  sandbox.write("bin/nvidia-smi", `#!/bin/sh\necho "${text}"; exit 6`);
  const distributor = quiet();
  const notices = collect(distributor, "notice");
  await distributor.run(sandbox.write("train.py", ""));
  expect(notices.map(({ message }) => message)).toEqual(
    Array(count).fill(`No GPU can be used, as "nvidia-smi -L" failed: ${text}`),
  );
});
