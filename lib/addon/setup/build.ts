import { createHash } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { addonName, buildRoot, currentLink, isInProject, libtorchLinkName, stampName } from "../layout.js";
import { buildName, type Libtorch, preloadFor } from "../libtorch.js";
import { recordCacheUser } from "./cache-users.js";
import { compileAddon } from "./compile.js";
import { exclusively } from "./lock.js";
import { announce } from "./progress.js";
import { cachedAddon, fingerprintOf, readyMadeAddons } from "./ready-made.js";
import { loadFailure } from "./trial-load.js";

export interface BuildOptions {
  /** Compile, even if there is an addon that fits. */
  fromSource?: boolean;
}

/** Brings the addon for this libtorch up to date, beside those for others, and gives its path. */
export async function buildAddon(
  libtorch: Libtorch,
  { fromSource, folder = join(buildRoot, buildName(libtorch)) }: BuildOptions & { folder?: string } = {},
): Promise<string> {
  const addon = join(folder, addonName);
  const stampFile = join(folder, stampName);
  if (!isInProject(libtorch)) recordCacheUser();
  await exclusively(folder, async () => {
    mkdirSync(folder, { recursive: true });
    const link = isInProject(libtorch) ? relative(folder, libtorch.root) : libtorch.root;
    replace(join(folder, libtorchLinkName), (path) => symlinkSync(link, path));
    const fingerprint = fingerprintOf(libtorch);
    // With the addon's own hash, so that a damaged one is replaced.
    const stamp = () => [fingerprint, link, hashOf(addon), ""].join("\n");
    const isStamped =
      existsSync(addon) && existsSync(stampFile) && readFileSync(stampFile, "utf8") === stamp();
    if (isStamped && !fromSource) return;

    const readyMade = fromSource
      ? undefined
      : await firstToLoad(readyMadeAddons(fingerprint), folder, libtorch);
    const source = readyMade ?? (await compileAddon(libtorch, join(folder, "cmake")));
    replace(addon, (path) => copyFileSync(source, path));
    // A source file that was saved during the compile may or may not be in it.
    if (fingerprintOf(libtorch) !== fingerprint) return;
    writeFileSync(stampFile, stamp());
    share(addon, cachedAddon(fingerprint));
  });
  return addon;
}

/** Makes the addon for this libtorch the one that is loaded. */
export function selectAddon(libtorch: Libtorch): void {
  replace(currentLink, (path) => symlinkSync(buildName(libtorch), path));
}

/** One that was compiled on a newer system may need a glibc that this one lacks. */
async function firstToLoad(
  addons: string[],
  folder: string,
  libtorch: Libtorch,
): Promise<string | undefined> {
  // An addon finds libtorch only from this folder.
  const trial = join(folder, "trial.node");
  for (const addon of addons) {
    copyFileSync(addon, trial);
    const failure = await loadFailure(trial, preloadFor(libtorch, process.env));
    rmSync(trial);
    if (!failure) return addon;
    announce(`Skipping ${addon}, which does not load: ${failure}`);
  }
  return undefined;
}

function share(addon: string, cached: string): void {
  try {
    mkdirSync(dirname(cached), { recursive: true });
    replace(cached, (path) => copyFileSync(addon, path));
  } catch {
    // A cache that cannot be written only costs the next project a compile.
  }
}

const hashOf = (path: string) => createHash("sha256").update(readFileSync(path)).digest("hex");

/** By a rename, so that a job that is running or starting never meets a missing or half-written file. */
function replace(path: string, make: (path: string) => void): void {
  const next = `${path}.${process.pid}`;
  rmSync(next, { force: true });
  make(next);
  renameSync(next, path);
}
