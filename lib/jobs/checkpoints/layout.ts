/** The names of checkpoints: `checkpoint_000000`, `checkpoint_000001` and so on. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";

export const CHECKPOINT_NAME = /^checkpoint_(\d+)$/;

const numberOf = (name: string) => Number(CHECKPOINT_NAME.exec(name)![1]);

/** Those of `names` that a checkpoint may have, the oldest first. */
export function checkpointNames(names: readonly string[]): string[] {
  return names.filter((name) => CHECKPOINT_NAME.test(name)).sort((a, b) => numberOf(a) - numberOf(b));
}

/** The name that follows all the checkpoints among `names`. */
export function nextName(names: readonly string[]): string {
  const latest = checkpointNames(names).at(-1);
  return `checkpoint_${String(latest ? numberOf(latest) + 1 : 0).padStart(6, "0")}`;
}

/** The paths of the checkpoints in a local folder, the oldest first. */
export function listCheckpoints(folder: string): string[] {
  return checkpointNames(existsSync(folder) ? readdirSync(folder) : []).map((name) => join(folder, name));
}

export function latestCheckpoint(folder: string): string | undefined {
  return listCheckpoints(folder).at(-1);
}
