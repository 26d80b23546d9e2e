// Which projects use the per-user cache, so that pruning it can spare what they need. Each is a link in projects/.
import { createHash } from "node:crypto";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { basename, join } from "node:path";
import { buildRoot, currentLink, libtorchLinkName, stampName } from "../layout.js";
import { isPresent } from "../libtorch.js";
import { cachePath } from "./cache.js";

export interface CacheUser {
  /** The project's build folder. */
  folder: string;
  /** With links resolved. */
  libtorchRoots: string[];
  fingerprints: string[];
}

export function recordCacheUser(): void {
  const name = createHash("sha256").update(buildRoot).digest("hex").slice(0, 16);
  try {
    mkdirSync(cachePath("projects"), { recursive: true });
    symlinkSync(buildRoot, cachePath("projects", name));
  } catch {
    // It is recorded already, or this user may only read the cache.
  }
}

function records(): string[] {
  const folder = cachePath("projects");
  const entries = isPresent(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  return entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(folder, name));
}

/** This project, and each recorded one that is still there. */
export function cacheUsers(): CacheUser[] {
  const folders = new Set([buildRoot, ...records().map((record) => readlinkSync(record))]);
  return [...folders].filter(isPresent).map((folder) => {
    const builds = buildsInUse(folder);
    const each = (name: string) => builds.map((build) => join(build, name)).filter(isPresent);
    return {
      folder,
      libtorchRoots: each(libtorchLinkName).map((link) => realpathSync(link)),
      fingerprints: each(stampName).map((stamp) => readFileSync(stamp, "utf8").split("\n")[0]!),
    };
  });
}

/** The addon that Node loads, those that Python loads, and any that a set-up is compiling now. */
function buildsInUse(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => name === basename(currentLink) || /^python-|\.lock$/.test(name))
    .map((name) => join(folder, name.replace(/\.lock$/, "")));
}

export function forgetDeletedProjects(): void {
  for (const record of records()) if (!isPresent(record)) rmSync(record, { force: true });
}
