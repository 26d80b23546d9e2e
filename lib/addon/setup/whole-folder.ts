import { existsSync } from "node:fs";
import { mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";

/**
 * Replaces `target` with the `tree` that `fill` makes, so that it appears whole or not at all. `fill` may keep
 * other files in `scratch`. The caller holds the lock on `target`.
 */
export async function makeWholeFolder(
  target: string,
  fill: (tree: string, scratch: string) => Promise<void>,
): Promise<void> {
  const scratch = await freshScratch(target);
  try {
    const tree = join(scratch, "tree");
    await fill(tree, scratch);
    if (existsSync(target)) await rename(target, join(scratch, "replaced"));
    await rename(tree, target);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** A new folder beside `target`, in place of those that interrupted set-ups left. */
async function freshScratch(target: string): Promise<string> {
  const prefix = `${target}.partial-`;
  for (const name of await readdir(dirname(target))) {
    const path = join(dirname(target), name);
    if (path.startsWith(prefix)) await rm(path, { recursive: true, force: true });
  }
  return mkdtemp(prefix);
}
