import { createHash } from "node:crypto";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cachePath } from "#lib/addon/setup/cache.js";
import { exclusively } from "#lib/addon/setup/lock.js";
import { announce } from "#lib/addon/setup/progress.js";

/** Gives the folder in the cache that holds these packages. `install` makes it, unless that was done before. */
export async function installOnce(
  name: string,
  packages: string[],
  install: (folder: string) => Promise<void>,
): Promise<string> {
  const key = createHash("sha256").update(packages.join("\n")).digest("hex").slice(0, 8);
  const folder = cachePath("engines", `${name}-${key}`);
  // An environment cannot be renamed into place, so a file written last marks it as whole.
  const marker = join(folder, "packages.txt");
  await exclusively(folder, async () => {
    if (existsSync(marker)) return;
    announce(`Installing ${packages.join(", ")} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    await install(folder);
    writeFileSync(marker, `${packages.join("\n")}\n`);
  });
  return folder;
}
