import { createHash } from "node:crypto";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram, runCommand } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { exclusively } from "#lib/addon/setup/lock.js";
import { announce } from "#lib/addon/setup/progress.js";

/** Gives the folder of a cached environment with these conda-forge packages. `flags` go to micromamba. */
export async function condaEnvironment(
  name: string,
  packages: string[],
  flags: string[] = [],
): Promise<string> {
  const key = createHash("sha256").update(packages.join("\n")).digest("hex").slice(0, 8);
  const folder = cachePath("engines", `${name}-${key}`);
  // An environment cannot be renamed into place, so a file written last marks it as whole.
  const marker = join(folder, "packages.txt");
  await exclusively(folder, async () => {
    if (existsSync(marker)) return;
    if (!findProgram("micromamba")) throw new Error("It comes from conda-forge. Put micromamba on the PATH.");
    announce(`Installing ${packages.join(", ")} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    const create = ["create", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge"];
    await runCommand("micromamba", [...create, ...flags, ...packages], () => {});
    writeFileSync(marker, `${packages.join("\n")}\n`);
  });
  return folder;
}
