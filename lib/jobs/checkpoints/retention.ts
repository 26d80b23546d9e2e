import { rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { removeFolder } from "../../support/system/folders.js";
import { listCheckpoints } from "./layout.js";

/** Each is renamed before it is deleted, so that a kill cannot leave half a checkpoint under a checkpoint's name. */
export async function removeCheckpointsExcept(folder: string, kept: readonly string[]): Promise<void> {
  const names = new Set(kept.map((path) => basename(path)));
  const unwanted = listCheckpoints(folder).filter((path) => !names.has(basename(path)));
  const trash = join(folder, ".removing");
  await removeFolder(trash);
  for (const path of unwanted) await rename(path, trash).then(() => removeFolder(trash));
}
