// The documented steps, under package managers that skip install scripts. Both take the tarball's prebuilt addon.
import { existsSync, renameSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { cachePath } from "#lib/addon/setup/cache.js";
import { requires } from "../engines/helpers/python.js";
import { areInstalled, documentedSteps, npm12, pnpm } from "./helpers/package-managers.js";
import { Project } from "./helpers/project.js";

const files = {
  "sum.mts": `
    import { initProcessGroup } from "torch-distributor/distributed";
    import { full } from "torch-distributor/torch";
    const value: number = 3;
    const data = full([1], value);
    await (await initProcessGroup()).allReduce(data);
    console.log(\`sum \${data.item()}\`);`,
};
// TypeScript ranks need esbuild, whose install script was skipped too.
const run = ["torch-distributor", "run", "--nproc-per-node=2", "sum.mts"];

requires(areInstalled(pnpm), "pnpm")("pnpm", () => {
  test("installs without an error, now and the next time, and runs a job", async () => {
    const project = new Project(files, pnpm);
    await project.run(documentedSteps("pnpm add"));
    await project.run(["pnpm", "install"]);
    expect(await project.run(["pnpm", "exec", ...run])).toContain("sum 6");
  });
});

requires(areInstalled(npm12), "npm 12")("npm 12", () => {
  test("installs, and after `setup --in-project` a copy of the project runs a job with no cache", async () => {
    const builder = new Project(files, npm12);
    expect(await builder.run(documentedSteps("npm install /path"))).toMatch(/^ok +All-reduce \(gloo\)/m);
    await builder.cli(["setup", "--in-project"]);

    // A move, so that a link to the old place would break too.
    const copy = new Project({}, npm12);
    rmSync(copy.folder, { recursive: true });
    renameSync(builder.folder, copy.folder);
    copy.env.TORCH_DISTRIBUTOR_CACHE = copy.path("no-cache");
    expect(await copy.cli(run.slice(1))).toContain("sum 6");

    const inside = `in ${copy.path("node_modules/torch-distributor/build/libtorch")}/`;
    expect(await copy.cli(["setup"])).toContain(inside);
    expect(await copy.cli(["setup"], { TORCH_DISTRIBUTOR_CACHE: cachePath() })).toContain(inside);
    expect(existsSync(copy.path("no-cache"))).toBe(false);
  });
});
