/** Version 1 of a storage folder: `checkpoint_000000`, `checkpoint_000001` and so on, and no marker file. */
import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";

export const CHECKPOINT_NAME = /^checkpoint_(\d+)$/;

const numberOf = (path: string) => Number(CHECKPOINT_NAME.exec(basename(path))![1]);

/** The paths of the checkpoints in `folder`, the oldest first. */
export function listCheckpoints(folder: string): string[] {
  return (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => CHECKPOINT_NAME.test(name))
    .map((name) => join(folder, name))
    .sort((a, b) => numberOf(a) - numberOf(b));
}

export function latestCheckpoint(folder: string): string | undefined {
  return listCheckpoints(folder).at(-1);
}

export function nextCheckpoint(folder: string): string {
  const latest = latestCheckpoint(folder);
  return join(folder, `checkpoint_${String(latest ? numberOf(latest) + 1 : 0).padStart(6, "0")}`);
}
