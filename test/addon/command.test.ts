import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { locateAddon } from "#lib/addon/layout.js";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { libtorchFiles, newFolder, writeFiles } from "./helpers/sandbox.js";

function setup(LIBTORCH: string, ...flags: string[]) {
  const args = [join(packageRoot, "dist/cli/main.js"), "setup", ...flags];
  return spawnSync(process.execPath, args, { encoding: "utf8", env: { ...process.env, LIBTORCH } });
}

test("`setup` says which libtorch the addon is on", () => {
  const { root, version, variant } = locateAddon().libtorch;
  expect(setup(root)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(`${version} (${variant}) in ${root}`),
  });
});

test("`setup --cuda` refuses a CPU build, and --cpu beside it", () => {
  const cpuBuild = writeFiles(newFolder(), libtorchFiles("2.13.0"));
  expect(setup(cpuBuild, "--cuda")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("a cpu build, not cuda"),
  });
  expect(setup(cpuBuild, "--cuda", "--cpu").status).toBe(2);
});
