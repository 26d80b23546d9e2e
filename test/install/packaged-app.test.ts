import { chmodSync, cpSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { createPackageWithOptions } from "@electron/asar";
import { build, transformSync } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { locateAddon } from "#lib/addon/layout.js";
import { Project, readOurs, tarball } from "./helpers/project.js";

const app = new Project({
  "jobs/sum.mjs": `
    import { initProcessGroup } from "torch-distributor/distributed";
    import { full } from "torch-distributor/torch";
    export async function sum(value) {
      const data = full([1], value);
      await (await initProcessGroup()).allReduce(data);
      return \`\${data.item()} from \${process.versions.electron ? "Electron" : "Node"}\`;
    }`,
  "driver.js": `
    import { dirname, join } from "node:path";
    import { TorchDistributor } from "torch-distributor";
    const module = join(dirname(process.argv[1]), "jobs/sum.mjs");
    const distributor = new TorchDistributor({ numProcesses: 2, nodePath: process.env.RANK_NODE });
    const factor = 3;
    globalThis.onLoaded?.();
    (async () => {
      console.log(await distributor.run({ module, export: "sum" }, 1));
      console.log(await distributor.run((x) => factor * x, 2));
    })();`,
});
// As for an app that is installed read-only.
app.env.TORCH_DISTRIBUTOR_BUILD_DIR = app.path("../user-data");

const bundle = (outfile: string, options = {}) =>
  build({
    absWorkingDir: app.folder,
    entryPoints: ["driver.js"],
    bundle: true,
    platform: "node",
    outfile,
    ...options,
  });

beforeAll(async () => {
  await app.install("--ignore-scripts", tarball);
  await app.cli(["setup"]);
});

test("the addon makes no external buffer, which Electron refuses", () => {
  const imports = readFileSync(locateAddon().path, "latin1").match(/napi_create_\w+/g);
  expect(imports).toContain("napi_create_function");
  expect(imports.filter((name) => /external_.*buffer/.test(name))).toEqual([]);
});

describe("a driver that esbuild has bundled", () => {
  test.for([
    ["external.mjs", { format: "esm", external: ["torch-distributor"] }],
    ["inlined.mjs", { format: "esm" }],
    ["minified.cjs", { format: "cjs", minify: true }],
  ])("runs jobs: %s", async ([name, options]) => {
    expect((await bundle(name, options)).warnings).toEqual([]);
    expect(await app.run(["node", name])).toBe("2 from Node\n6\n");
  });

  test("says so if the package was left behind", async () => {
    await bundle("../alone.cjs");
    await expect(app.run(["node", "../alone.cjs"])).rejects.toThrow(
      /was bundled into .*Ship it in a node_modules/,
    );
  });
});

// The archive is real, and Electron is a stand-in: a Node that calls itself Electron, and that runs a child only
// under ELECTRON_RUN_AS_NODE. It cannot read an archive, so it loads the driver from a folder called app.asar, and
// then puts the archive in that folder's place.
describe("a driver in an asar archive", () => {
  const standIn = {
    electron: `#!/bin/sh
      [ "$ELECTRON_RUN_AS_NODE" ] && [ -z "$FUSE_IS_OFF" ] || { echo "opened a window" >&2; exit 9; }
      exec node --require "$0.cjs" "$@"`,
    "electron.cjs": `
      const { renameSync } = require("node:fs");
      process.versions.electron = "45.0.0";
      process.execPath = __dirname + "/electron";
      globalThis.onLoaded = () => {
        renameSync("app.asar", "loaded");
        renameSync("archive", "app.asar");
      };`,
  };

  const recipe = /```ts\n(import { execFile[^]*?)```/.exec(readOurs("docs/electron.md"))[1];
  const setUpRecipe = `${transformSync(recipe, { loader: "ts" }).code}
    await setUp(process.cwd(), "user-data");`;

  async function pack(unpackDir: string) {
    const resources = new Project(standIn);
    chmodSync(resources.path("electron"), 0o755);
    await bundle("main.cjs");
    await createPackageWithOptions(app.folder, resources.path("app.asar"), { unpackDir });
    renameSync(resources.path("app.asar"), resources.path("archive"));
    for (const name of ["main.cjs", "node_modules/torch-distributor/package.json"]) {
      cpSync(app.path(name), join(resources.path("app.asar"), name), { recursive: true });
    }
    return resources;
  }

  const launch = (resources: Project, env = {}) =>
    resources.run(["node", "--require=./electron.cjs", "app.asar/main.cjs"], { ...app.env, ...env });

  test("sets up and starts ranks with ELECTRON_RUN_AS_NODE, from the unpacked files", async () => {
    const resources = await pack("{node_modules,jobs}");
    const env = { TORCH_DISTRIBUTOR_BUILD_DIR: resources.path("user-data/addon") };
    resources.write({ "set-up.mjs": setUpRecipe });
    await resources.run(["node", "--require=./electron.cjs", "set-up.mjs"]);
    expect(await launch(resources, env)).toBe("2 from Electron\n6\n");
  });

  test("with the runAsNode fuse off, the documented set-up stops at the app's first copy", async () => {
    const electron = `#!/bin/sh\nexec node --require "$0.cjs" set-up.mjs "$@"`;
    const resources = new Project({ ...standIn, electron, "set-up.mjs": setUpRecipe });
    chmodSync(resources.path("electron"), 0o755);
    await expect(resources.run([resources.path("electron")])).rejects.toThrow(
      "Set-up needs the runAsNode fuse on",
    );
  });

  test("starts everything with nodePath, where Electron will not run as Node", async () => {
    const env = { FUSE_IS_OFF: "1", RANK_NODE: process.execPath };
    expect(await launch(await pack("{node_modules,jobs}"), env)).toBe("2 from Node\n6\n");
  });

  test.for([
    ["node_modules", "jobs/sum.mjs"],
    ["jobs", "agent/electron-entry.js"],
  ])("with only %s unpacked, names what is still packed", async ([unpackDir, file]) => {
    await expect(launch(await pack(unpackDir))).rejects.toThrow(`${file} is packed in an asar archive`);
  });
});
