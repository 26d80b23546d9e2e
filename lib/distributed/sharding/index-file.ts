// `sharded.json`, which says what the ranks' files in its folder hold.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { writeSmallFileSync } from "../../support/records/atomic.js";
import { decodeText } from "../../support/system/text.js";
import { isRecord } from "../../support/validation/records.js";

const INDEX_FILE = "sharded.json";
const VERSION = 1;
const MAX_RANKS = 2 ** 20;

export interface ShardIndex {
  worldSize: number;
  /** By `part/key`. A tensor with a shape is shared out by rows. Any other is whole in the first rank's file. */
  tensors: Record<string, { shape?: number[]; sameAs?: string }>;
}

export const rankFile = (folder: string, rank: number, worldSize: number): string =>
  join(folder, `rank-${String(rank).padStart(5, "0")}-of-${String(worldSize).padStart(5, "0")}.safetensors`);

export function writeIndex(folder: string, index: ShardIndex): void {
  writeSmallFileSync(join(folder, INDEX_FILE), `${JSON.stringify({ version: VERSION, ...index })}\n`);
}

const isCount = (value: unknown) => Number.isSafeInteger(value) && (value as number) >= 0;

function isEntry(entry: unknown): boolean {
  if (!isRecord(entry) || !["string", "undefined"].includes(typeof entry.sameAs)) return false;
  return entry.shape === undefined || (Array.isArray(entry.shape) && entry.shape.every(isCount));
}

export async function readIndex(folder: string): Promise<ShardIndex> {
  const path = join(folder, INDEX_FILE);
  const bytes = await readFile(path).catch((cause: NodeJS.ErrnoException) => {
    throw new Error(`${path} cannot be read (${cause.code}). Give the folder that saveSharded() wrote.`, {
      cause,
    });
  });
  const damaged = (cause?: unknown) =>
    new Error(`${path} is damaged: it is not as saveSharded() wrote it.`, { cause });
  const text = decodeText(bytes, path);
  let index: unknown;
  try {
    index = JSON.parse(text);
  } catch (cause) {
    throw damaged(cause);
  }
  if (!isRecord(index)) throw damaged();
  const { version, worldSize, tensors } = index;
  if (typeof version === "number" && version > VERSION)
    throw new Error(
      `${path} has version ${version} of its format, and this is a reader of version ${VERSION}. Upgrade torch-distributor.`,
    );
  const hasRanks = isCount(worldSize) && (worldSize as number) > 0 && (worldSize as number) <= MAX_RANKS;
  if (version !== VERSION || !hasRanks || !isRecord(tensors) || !Object.values(tensors).every(isEntry))
    throw damaged();
  return index as unknown as ShardIndex;
}
