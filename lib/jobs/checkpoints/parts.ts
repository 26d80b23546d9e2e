/** A file or folder that one rank gave to a checkpoint. */
export interface PartEntry {
  rank: number;
  path: string;
  isFolder: boolean;
}

/** Each path once, from the first rank that gave it. Throws if two ranks mean different things by one path. */
export async function joinParts<Entry extends PartEntry>(
  entries: readonly Entry[],
  haveSameBytes: (first: Entry, second: Entry) => boolean | Promise<boolean>,
): Promise<Entry[]> {
  const joined = new Map<string, Entry>();
  for (const entry of entries.toSorted((a, b) => a.rank - b.rank)) {
    const first = joined.get(entry.path);
    if (!first) joined.set(entry.path, entry);
    else if (first.isFolder !== entry.isFolder || !(entry.isFolder || (await haveSameBytes(first, entry))))
      throw new Error(
        `ranks ${first.rank} and ${entry.rank} gave different contents for "${entry.path}". ` +
          "Put the rank in the name of each file that differs",
      );
  }
  return [...joined.values()];
}
