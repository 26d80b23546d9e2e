import { join } from "node:path";
import { runCommand } from "#lib/support/system/programs.js";
import type { Engine } from "../install/engine.js";
import { installOnce } from "../install/once.js";

// The second is pnpm's own executable, which its `pnpm` package would put in place with an install script.
const packages = ["npm@12.2.3", `@pnpm/exe.linux-${process.arch}@12.31.0`];

/** These two skip install scripts, unlike the npm that comes with Node 20. */
export default {
  neededFor: ["install"],
  async provide() {
    const folder = await installOnce("package-managers", packages, (prefix) =>
      runCommand("npm", ["install", "--ignore-scripts", "--prefix", prefix, ...packages], () => {}),
    );
    return {
      TORCH_DISTRIBUTOR_TEST_NPM_12: join(folder, "node_modules/npm/bin"),
      TORCH_DISTRIBUTOR_TEST_PNPM: join(folder, `node_modules/@pnpm/exe.linux-${process.arch}/pnpm`),
    };
  },
} satisfies Engine;
