import { rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { listCheckpoints } from "./layout.js";

/** Each is renamed before it is deleted, so that a kill cannot leave half a checkpoint under a checkpoint's name. */
export async function removeCheckpointsExcept(folder: string, kept: readonly string[]): Promise<void> {
  const names = new Set(kept.map((path) => basename(path)));
  const unwanted = listCheckpoints(folder).filter((path) => !names.has(basename(path)));
  const trash = join(folder, ".removing");
  const emptyTrash = () => rm(trash, { recursive: true, force: true });
  await emptyTrash();
  for (const path of unwanted) await rename(path, trash).then(emptyTrash);
}
