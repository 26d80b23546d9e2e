import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** A path in the per-user cache, which every project of the user's shares. */
export function cachePath(...names: string[]): string {
  const { TORCH_DISTRIBUTOR_CACHE, XDG_CACHE_HOME } = process.env;
  const root =
    TORCH_DISTRIBUTOR_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "torch-distributor");
  return resolve(root, ...names);
}
