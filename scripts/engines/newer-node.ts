import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram, runCommand } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { exclusively } from "#lib/addon/setup/lock.js";
import { announce } from "#lib/addon/setup/progress.js";
import type { Engine } from "../install/engine.js";

/** Takes conda-forge's build where there is a micromamba, and npm's copy of the official one elsewhere. */
async function install(major: number): Promise<string> {
  const folder = cachePath("engines", `node-${major}`);
  const marker = join(folder, "installed");
  await exclusively(folder, async () => {
    if (existsSync(marker)) return;
    announce(`Installing Node ${major} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    const [program, ...args] = findProgram("micromamba")
      ? [
          "micromamba",
          "create",
          "--yes",
          "--prefix",
          folder,
          "--override-channels",
          "-c",
          "conda-forge",
          `nodejs=${major}`,
        ]
      : ["npm", "install", "--prefix", folder, `node-linux-${process.arch}@${major}`];
    await runCommand(program, args, () => {});
    writeFileSync(marker, "");
  });
  const places = [folder, join(folder, "node_modules", `node-linux-${process.arch}`)];
  return places.map((place) => join(place, "bin/node")).find(existsSync)!;
}

/** Reading a closure depends on V8's inspector, which changes from one Node to the next. */
export default {
  neededFor: ["test", "install"],
  async provide() {
    return {
      TORCH_DISTRIBUTOR_TEST_NODE_22: await install(22),
      TORCH_DISTRIBUTOR_TEST_NODE_24: await install(24),
    };
  },
} satisfies Engine;
