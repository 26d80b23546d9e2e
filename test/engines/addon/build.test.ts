import { cpSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { locateAddon } from "#lib/addon/layout.js";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { expectedReport, load, probePackage, setUp } from "../../addon/helpers/probe.js";
import { newFolder, runNode, writeFiles } from "../../addon/helpers/sandbox.js";

test("set-up builds with plain make, and then does only what is left to do", async () => {
  const root = probePackage();
  const addon = join(root, "build/current/torch_distributor.node");
  const atOnce = await Promise.all([setUp(root), setUp(root)]);
  expect(atOnce).toMatchObject([{ ok: true }, { ok: true }]);
  expect(atOnce.filter(({ progress }) => progress.includes("probe.cpp"))).toHaveLength(1);
  expect((await load(root)).output).toBe(expectedReport);

  const { ino } = statSync(addon);
  expect(await setUp(root)).toEqual({ ok: true, output: "", progress: "" });
  expect(statSync(addon).ino).toBe(ino);

  writeFiles(root, { "native/added.cpp": "int broken = nonsense;" });
  const failed = await setUp(root);
  expect(failed.output).toContain("The addon did not build");
  expect(failed.progress).toMatch(/added\.cpp.*error.*nonsense/);
  expect(failed.progress).not.toContain("probe.cpp");
  expect((await load(root)).output).toBe(expectedReport);

  writeFiles(root, { "native/added.cpp": "" });
  const moved = `${root} moved`;
  renameSync(root, moved);
  expect((await load(moved)).output).toBe(expectedReport);
  expect(await setUp(moved)).toMatchObject({ ok: true });
});

test("an addon serves other projects with no compiler, while it loads and their sources are the same", async () => {
  const cache = { TORCH_DISTRIBUTOR_CACHE: newFolder() };
  const noCompiler = { ...cache, PATH: "" };
  expect(await setUp(probePackage(), cache)).toMatchObject({ ok: true });

  const root = probePackage();
  expect(await setUp(root, noCompiler)).toEqual({ ok: true, output: "", progress: "" });
  writeFileSync(join(root, "build/current/torch_distributor.node"), "damaged");
  expect(await setUp(root, noCompiler)).toMatchObject({ ok: true });
  expect((await load(root)).output).toBe(expectedReport);

  const changed = writeFiles(probePackage(), { "native/added.hpp": "" });
  expect((await setUp(changed, noCompiler)).output).toContain("a C++ compiler");

  const prebuilt = probePackage();
  const prebuilds = join(prebuilt, "prebuilds");
  cpSync(join(cache.TORCH_DISTRIBUTOR_CACHE, "addons"), prebuilds, { recursive: true });
  writeFileSync(join(prebuilds, readdirSync(prebuilds, { recursive: true }).at(-1)), "for another system");
  expect(await setUp(prebuilt, noCompiler)).toMatchObject({
    ok: true,
    progress: expect.stringMatching(/^Skipping .*prebuilds.*too short/),
  });
});

test("set-up names the build tools that are missing", async () => {
  const code = `await (await import("#lib/addon/setup/setup.js")).setup();`;
  const { output } = await runNode(probePackage(), code, {
    PATH: "",
    LIBTORCH: locateAddon().libtorch.root,
    TORCH_DISTRIBUTOR_CACHE: newFolder(),
  });
  expect(output).toMatch(/a C\+\+ compiler, CMake, make or Ninja\..*apt-get install/);
});

test("the addon holds no path of this machine", () => {
  const { path, libtorch } = locateAddon();
  const bytes = readFileSync(path);
  expect(bytes.includes("$ORIGIN/libtorch/lib")).toBe(true);
  expect([`${packageRoot}/`, libtorch.root].filter((folder) => bytes.includes(folder))).toEqual([]);
});
