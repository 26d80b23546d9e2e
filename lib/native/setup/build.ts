import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { addonName, buildRoot, currentLink, libtorchLinkName } from "../layout.js";
import { buildName, type Libtorch } from "../libtorch.js";
import { compileAddon } from "./compile.js";
import { exclusively } from "./lock.js";

/** Brings the addon for this libtorch up to date, beside those for others, and gives its path. */
export async function buildAddon(libtorch: Libtorch): Promise<string> {
  const folder = join(buildRoot, buildName(libtorch));
  const addon = join(folder, addonName);
  await exclusively(folder, async () => {
    const compiled = await compileAddon(libtorch, join(folder, "cmake"));
    replace(join(folder, libtorchLinkName), (path) => symlinkSync(libtorch.root, path));
    if (existsSync(addon) && readFileSync(addon).equals(readFileSync(compiled))) return;
    replace(addon, (path) => copyFileSync(compiled, path));
  });
  return addon;
}

/** Makes the addon for this libtorch the one that is loaded. */
export function selectAddon(libtorch: Libtorch): void {
  replace(currentLink, (path) => symlinkSync(buildName(libtorch), path));
}

/** By a rename, so that a job that is running or starting never meets a missing or half-written file. */
function replace(path: string, make: (path: string) => void): void {
  const next = `${path}.${process.pid}`;
  rmSync(next, { force: true });
  make(next);
  renameSync(next, path);
}
