// What set-up has left in the per-user cache. Files with other names are not ours, and are never listed or removed.
import { existsSync, lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { isPresent } from "../libtorch.js";
import { cachePath } from "./cache.js";
import { type CacheUser, cacheUsers } from "./cache-users.js";
import { exclusively } from "./lock.js";

export interface CacheEntry {
  kind: "libtorch" | "unfinished download" | "addon";
  name: string;
  path: string;
  bytes: number;
  /** The build folders of the projects that use it. */
  users: string[];
}

const LIBTORCH = /^(\d+\.\d+\.\d+-(?:cpu|cuda))(\.downloads|\.partial-\w+)?$/;
const ADDON = /^\d+\.\d+\.\d+-(cpu|cuda)-[0-9a-f]{16}\.node$/;

function pathsIn(folder: string): string[] {
  if (!isPresent(folder) || !statSync(folder).isDirectory()) return [];
  return readdirSync(folder)
    .toSorted()
    .map((name) => join(folder, name));
}

function sizeOf(path: string): number {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  return pathsIn(path).reduce((sum, each) => sum + sizeOf(each), 0);
}

export function listCache(): CacheEntry[] {
  const projects = cacheUsers();
  const entry = (kind: CacheEntry["kind"], path: string, uses: (user: CacheUser) => boolean) => ({
    kind,
    name: basename(path, ".node"),
    path,
    bytes: sizeOf(path),
    users: projects.filter(uses).map(({ folder }) => folder),
  });

  const libtorches = pathsIn(cachePath("libtorch")).flatMap((path) => {
    const [name, , suffix] = LIBTORCH.exec(basename(path)) ?? [];
    if (!name) return [];
    if (suffix) return entry("unfinished download", path, () => false);
    const root = join(path, "torch");
    return entry(
      "libtorch",
      path,
      (user) => existsSync(root) && user.libtorchRoots.includes(realpathSync(root)),
    );
  });
  const addons = pathsIn(cachePath("addons"))
    .flatMap(pathsIn)
    .filter((path) => ADDON.test(basename(path)))
    .map((path) => entry("addon", path, (user) => user.fingerprints.includes(basename(path, ".node"))));
  return [...libtorches, ...addons];
}

export async function removeFromCache({ kind, name, path }: CacheEntry): Promise<void> {
  if (kind === "addon") return rm(path, { force: true });
  const target = cachePath("libtorch", LIBTORCH.exec(name)![1]!);
  // A set-up that is downloading holds this lock.
  await exclusively(target, async () => {
    if (!existsSync(path)) return;
    // Renamed first, so that an interrupted removal leaves nothing that looks like a whole libtorch.
    const doomed = `${target}.partial-pruned${process.pid}`;
    await rename(path, doomed);
    await rm(doomed, { recursive: true, force: true });
  });
}
