import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { exclusively } from "#lib/addon/setup/lock.js";
import { announce } from "#lib/addon/setup/progress.js";
import type { Engine } from "../install/engine.js";

// The second is pnpm's own executable, which its `pnpm` package would put in place with an install script.
const packages = ["npm@12.2.3", `@pnpm/exe.linux-${process.arch}@12.31.0`];

/** These two skip install scripts, unlike the npm that comes with Node 20. */
export default {
  neededFor: ["install"],
  async provide() {
    const folder = cachePath("engines", "package-managers");
    const marker = join(folder, "packages.txt");
    await exclusively(folder, async () => {
      if (existsSync(marker) && readFileSync(marker, "utf8") === packages.join("\n")) return;
      announce(`Installing ${packages.join(", ")} into ${folder}`);
      rmSync(folder, { recursive: true, force: true });
      await runCommand("npm", ["install", "--ignore-scripts", "--prefix", folder, ...packages], () => {});
      writeFileSync(marker, packages.join("\n"));
    });
    return {
      TORCH_DISTRIBUTOR_TEST_NPM_12: join(folder, "node_modules/npm/bin"),
      TORCH_DISTRIBUTOR_TEST_PNPM: join(folder, `node_modules/@pnpm/exe.linux-${process.arch}/pnpm`),
    };
  },
} satisfies Engine;
