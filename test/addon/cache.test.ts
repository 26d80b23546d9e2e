import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { libtorchFiles, newFolder, runNode, writeFiles } from "./helpers/sandbox.js";

const [CPU_ADDON, OLD_ADDON, PYTHON_ADDON] = ["2.13.0-cpu-a", "2.13.0-cpu-b", "2.14.0-cpu-c"].map((name) =>
  name.concat("0".repeat(15)),
);
const NOT_OURS = [
  "engines/python/bin",
  "libtorch/notes.txt",
  "addons/notes.txt",
  "addons/linux-x64/mine.node",
];

function newCache() {
  const folder = writeFiles(newFolder(), {
    ...libtorchFiles("2.13.0", "cpu", "libtorch/2.13.0-cpu/torch/"),
    ...libtorchFiles("2.14.1", "cuda", "libtorch/2.14.1-cuda/torch/"),
    "libtorch/2.14.1-cuda/nvidia/big": "x".repeat(2.5e6),
    "libtorch/2.14.1-cuda.downloads/a.whl": "x",
    ...Object.fromEntries(
      [CPU_ADDON, OLD_ADDON, PYTHON_ADDON].map((name) => [`addons/linux-x64/${name}.node`, "x"]),
    ),
    ...Object.fromEntries(NOT_OURS.map((name) => [name, ""])),
  });
  return {
    folder,
    has: (name: string) => existsSync(join(folder, name)),
    run(...flags: string[]) {
      const env = { TORCH_DISTRIBUTOR_CACHE: folder, TORCH_DISTRIBUTOR_BUILD_DIR: join(folder, "unbuilt") };
      const args = [join(packageRoot, "dist/cli/main.js"), "cache", ...flags];
      return spawnSync(process.execPath, args, { encoding: "utf8", env });
    },

    /** A stand-in for a project that was set up, with a link to the cached libtorch of each name in `builds`. */
    async addProject(builds: string[], files: Record<string, string>) {
      const project = newFolder();
      const build = writeFiles(join(project, "node_modules/torch-distributor/build"), files);
      for (const name of builds) {
        mkdirSync(join(build, name), { recursive: true });
        symlinkSync(join(folder, "libtorch", name, "torch"), join(build, name, "libtorch"));
      }
      symlinkSync(builds[0], join(build, "current"));
      const code = `(await import("#lib/addon/setup/cache-users.js")).recordCacheUser();`;
      await runNode(packageRoot, code, {
        TORCH_DISTRIBUTOR_CACHE: folder,
        TORCH_DISTRIBUTOR_BUILD_DIR: build,
      });
      return project;
    },
  };
}

const rowsOf = (output: string) =>
  output
    .split("\n\n")[0]
    .split("\n")
    .map((line) => line.split(/ {2,}/));

test("`cache` lists what each project uses, and --prune removes only the rest", async () => {
  const cache = newCache();
  const project = await cache.addProject(["2.13.0-cpu", "2.14.1-cuda"], {
    "2.13.0-cpu/stamp": `${CPU_ADDON}\n`,
    "python-2.14.0/stamp": `${PYTHON_ADDON}\n`,
  });
  rmSync(await cache.addProject(["2.14.1-cuda"], {}), { recursive: true });

  const { stdout } = cache.run();
  const rows = rowsOf(stdout);
  expect(rows).toEqual([
    ["Kind", "Name", "MB", "Used by"],
    ["libtorch", "2.13.0-cpu", "1", project],
    ["libtorch", "2.14.1-cuda", "3", "no project"],
    ["unfinished download", "2.14.1-cuda.downloads", "1", "no project"],
    ["addon", CPU_ADDON, "1", project],
    ["addon", OLD_ADDON, "1", "no project"],
    ["addon", PYTHON_ADDON, "1", project],
  ]);
  expect(stdout).toContain("cache --prune` frees 3 MB");

  expect(cache.run("--prune").stdout).toContain("Removed 3 MB");
  expect(rowsOf(cache.run().stdout)).toEqual(rows.filter((row) => !row.includes("no project")));
  expect(readdirSync(join(cache.folder, "projects"))).toHaveLength(1);

  expect(cache.run("--all").status).toBe(2);
  expect(cache.run("--prune", "--all").stdout).toContain("Run `npx torch-distributor setup` in each project");
  expect(cache.run().stdout).toContain("holds no libtorch and no addon");
  expect(NOT_OURS.filter(cache.has)).toEqual(NOT_OURS);
});

test("--prune spares the libtorch that a set-up is compiling against", async () => {
  const cache = newCache();
  await cache.addProject(["2.13.0-cpu", "2.14.1-cuda"], { "2.14.1-cuda.lock/held": "" });
  expect(cache.run("--prune").status).toBe(0);
  expect(cache.has("libtorch/2.14.1-cuda/torch")).toBe(true);
});
