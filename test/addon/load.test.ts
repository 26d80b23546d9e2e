import { chmodSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";
import { loadAddon } from "#lib/addon/load.js";
import { expect, test } from "vitest";
import { load } from "./helpers/probe.js";
import { copyPackage, libtorchFiles, newFolder, runNode, writeFiles } from "./helpers/sandbox.js";

const variantIn = async (root: string) =>
  (await runNode(root, `console.log((await import("#lib/addon/layout.js")).libtorchInUse()?.variant);`, {}))
    .output;

function packageWithDamagedAddon(variant = "cpu") {
  const libtorch = writeFiles(newFolder(), libtorchFiles("2.13.0", variant));
  const root = writeFiles(copyPackage(), { [`build/2.13.0-${variant}/torch_distributor.node`]: "damaged" });
  symlinkSync(libtorch, join(root, `build/2.13.0-${variant}/libtorch`));
  symlinkSync(`2.13.0-${variant}`, join(root, "build/current"));
  return { root, libtorch };
}

test("the addon loads once", () => {
  expect(Object.keys(loadAddon() as object)).not.toEqual([]);
  expect(loadAddon()).toBe(loadAddon());
});

test("the variant is known without loading the addon", async () => {
  expect(await variantIn(packageWithDamagedAddon("cpu").root)).toBe("cpu");
  expect(await variantIn(packageWithDamagedAddon("cuda").root)).toBe("cuda");
  expect(await variantIn(copyPackage())).toBe("undefined");
});

test("a missing or damaged addon says what was tried and what to run", async () => {
  const fix = /build\/current\/torch_distributor\.node: (.*)\nRun `npx torch-distributor setup`/;
  expect(fix.exec((await load(copyPackage())).output)?.[1]).toBe("it has not been built");
  expect(fix.exec((await load(packageWithDamagedAddon().root)).output)?.[1]).toContain("too short");
});

test("an addon is refused once its libtorch is upgraded or removed", async () => {
  const { root, libtorch } = packageWithDamagedAddon();
  writeFiles(libtorch, libtorchFiles("2.14.1"));
  expect((await load(root)).output).toContain(
    `built for libtorch 2.13.0-cpu, but ${libtorch} now holds 2.14.1-cpu`,
  );
  expect(await variantIn(root)).toBe("undefined");
  rmSync(libtorch, { recursive: true });
  expect((await load(root)).output).toMatch(
    RegExp(`its libtorch is gone from ${libtorch}.*\n.*--in-project`),
  );
});

test.each([
  ["its libtorch", ({ libtorch }) => join(libtorch, "lib"), "lib/libtorch_cpu.so"],
  ["a header", ({ libtorch }) => join(libtorch, "include/torch/headeronly/version.h"), "version.h"],
  ["the addon", ({ root }) => join(root, "build/2.13.0-cpu"), "torch_distributor.node"],
])("a user who may not read %s is told so, and not that it is missing", async (_name, hidden, named) => {
  const folders = packageWithDamagedAddon();
  for (const folder of [folders.libtorch, join(folders.root, "..")]) chmodSync(folder, 0o755);
  chmodSync(hidden(folders), 0);
  // Root may read anything.
  const code = `
    const { loadAddon } = await import("#lib/addon/load.js");
    if (process.getuid() === 0) process.setuid(65534);
    loadAddon();`;
  const { output } = await runNode(folders.root, code, {});
  chmodSync(hidden(folders), 0o755);
  expect(output).toMatch(new RegExp(`no permission to read .*${named}, .*\\n.*Give this user read access`));
});

test("an unsupported platform is named", async () => {
  const code = `
    const { loadAddon } = await import("#lib/addon/load.js");
    Object.defineProperty(process, "platform", { value: "darwin" });
    loadAddon();`;
  expect((await runNode(packageRoot, code, {})).output).toMatch(/need Linux.*this is darwin/);
});
