import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "#lib/support/system/programs.js";
import { cachePath } from "#lib/addon/setup/cache.js";
import { exclusively } from "#lib/addon/setup/lock.js";
import { announce } from "#lib/addon/setup/progress.js";

/**
 * Gives the bin/ folder of a cached Python environment with these requirements. pip tries the user's own
 * settings first, and only then `extraIndex` as well.
 */
export async function venv(name: string, requirements: string[], extraIndex?: string): Promise<string> {
  const key = createHash("sha256").update(requirements.join("\n")).digest("hex").slice(0, 8);
  const folder = cachePath("engines", `${name}-${key}`);
  const python = join(folder, "bin/python");
  // An environment cannot be renamed into place, so a file written last marks it as whole.
  const marker = join(folder, "requirements.txt");
  await exclusively(folder, async () => {
    if (existsSync(marker) && existsSync(python)) return;
    announce(`Installing ${requirements.join(", ")} into ${folder}`);
    await runCommand("python3", ["-m", "venv", "--clear", folder], announce);
    const install = ["-m", "pip", "install", "--quiet", "--no-input", "--retries=0", ...requirements];
    await runCommand(python, install, () => {}).catch((error: unknown) => {
      if (!extraIndex) throw error;
      return runCommand(python, [...install, `--extra-index-url=${extraIndex}`], announce);
    });
    writeFileSync(marker, `${requirements.join("\n")}\n`);
  });
  return join(folder, "bin");
}

/** Where the environment with this bin/ folder keeps its packages, for another Python's PYTHONPATH. */
export function sitePackages(bin: string): string {
  const where = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
  return execFileSync(join(bin, "python"), where, { encoding: "utf8" });
}
