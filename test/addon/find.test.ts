import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { pinFor } from "#lib/addon/setup/pins.js";
import { expect, test } from "vitest";
import { copyPackage, libtorchFiles, newFolder, runNode, writeFiles } from "./helpers/sandbox.js";
import { serveIndex } from "./helpers/wheels.js";

const unbuilt = copyPackage();
const headers = [
  "cuda_runtime_api.h",
  "crt/host_defines.h",
  "cublas_v2.h",
  "cusolverDn.h",
  "cusparse.h",
  "nccl.h",
];

async function find(env: NodeJS.ProcessEnv, variant?: string, root = unbuilt) {
  const index = await serveIndex(() => {});
  const code = `
    import { findLibtorch } from "#lib/addon/setup/find.js";
    console.log((await findLibtorch(${JSON.stringify(variant)})).root);`;
  return runNode(root, code, {
    TORCH_DISTRIBUTOR_CACHE: newFolder(),
    TORCH_DISTRIBUTOR_INDEX_URL: `http://${index}`,
    CUDA_HOME: newFolder(),
    ...env,
  });
}

function cacheWith(...names: string[]) {
  const cache = newFolder();
  for (const name of names) {
    const [version, variant] = name.split(/-|\.partial/);
    const folder = writeFiles(join(cache, "libtorch", name), libtorchFiles(version!, variant, "torch/"));
    writeFiles(
      join(folder, "nvidia/cu13/include"),
      Object.fromEntries(headers.map((header) => [header, ""])),
    );
  }
  return { TORCH_DISTRIBUTOR_CACHE: cache };
}

const libtorchOf = (version: string, variant?: string) =>
  writeFiles(newFolder(), libtorchFiles(version, variant));

test("LIBTORCH comes before the cache", async () => {
  const LIBTORCH = libtorchOf("2.14.0");
  expect(await find({ LIBTORCH, ...cacheWith("2.13.0-cpu") })).toEqual({
    ok: true,
    output: LIBTORCH,
    progress: "",
  });
});

test.for([
  ["no such folder", () => join(newFolder(), "missing")],
  ["it has no lib/libtorch_cpu.so", newFolder],
  ["it is 2.5.1, not 2.13 or 2.14", () => libtorchOf("2.5.1")],
  ["it is a CUDA build, and neither", () => libtorchOf("2.13.0", "cuda")],
] as const)("a bad LIBTORCH is an error, not passed over: %s", async ([reason, make]) => {
  const LIBTORCH = make();
  const { output } = await find({ LIBTORCH, ...cacheWith("2.13.0-cpu") });
  expect(output).toContain(`LIBTORCH=${LIBTORCH}: ${reason}`);
  expect(output).toContain("or unset it");
});

test("a neighbouring version is tried with a warning", async () => {
  const { ok, progress } = await find({ LIBTORCH: libtorchOf("2.15.0") });
  expect(ok).toBe(true);
  expect(progress).toContain("Warning: trying libtorch 2.15.0");
});

test("the cache gives the variant asked for, else the one in use, else the CPU build", async () => {
  const cache = cacheWith("2.13.0-cpu", "2.14.1-cuda", "2.15.0-cpu", "2.14.0-cpu.partial-x");
  expect((await find(cache)).output).toMatch(/2\.13\.0-cpu\/torch$/);
  const cuda = (await find(cache, "cuda")).output;
  expect(cuda).toMatch(/2\.14\.1-cuda\/torch$/);

  const onCuda = writeFiles(copyPackage(), { "build/2.14.1-cuda/torch_distributor.node": "" });
  symlinkSync(cuda, join(onCuda, "build/2.14.1-cuda/libtorch"));
  symlinkSync("2.14.1-cuda", join(onCuda, "build/current"));
  expect((await find(cache, undefined, onCuda)).output).toBe(cuda);
  expect((await find(cache, "cpu", onCuda)).output).toMatch(/2\.13\.0-cpu\/torch$/);
});

test("a failure lists every place that was tried, in order, and the fixes", async () => {
  const { output } = await find({});
  expect(output.split("\n")).toEqual(
    [
      "Could not get a usable libtorch",
      "LIBTORCH: not set",
      "it holds no libtorch 2.13 or 2.14",
      "Python's torch: no Python is on the PATH",
      "pip, with its own settings: no Python is on the PATH",
      "/simple: it does not list torch-2.13.0+cpu-",
      "pip, with that index: no Python is on the PATH",
      "To mend this",
      "TORCH_DISTRIBUTOR_INDEX_URL",
      "name it in HTTPS_PROXY",
      "2.13.0-cpu.downloads",
      "set LIBTORCH",
    ].map((text) => expect.stringContaining(text)),
  );
});

test.for([
  ["cpu", "x64", "x86_64"],
  ["cpu", "arm64", "aarch64"],
  ["cuda", "x64", "x86_64"],
] as const)("the %s wheels for %s are for that architecture, each with a hash", ([variant, arch, tag]) => {
  const { version, wheels } = pinFor(variant, arch)!;
  expect(Object.keys(wheels)[0]).toContain(`torch-${version}`);
  for (const pair of Object.entries(wheels))
    expect(pair.join(" ")).toMatch(RegExp(`${tag}\\.whl [0-9a-f]{64}$`));
});
