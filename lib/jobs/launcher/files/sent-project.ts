import { FileStamps } from "../../../support/system/file-stamps.js";
import type { FileEntry } from "../../link/transfer/index.js";

function describe(entry: FileEntry): string {
  if (entry.type === "folder") return entry.path;
  const { path, source } = entry;
  return `${path}\0${typeof source === "string" ? source : Buffer.concat(source).toString()}`;
}

/** The project's files as they were sent to a host, which keeps them for later jobs. */
export class SentProject {
  readonly #entries: Set<string>;
  readonly #stamps = new FileStamps();

  /** Call before they are sent, so that a change during the transfer counts. */
  constructor(entries: readonly FileEntry[]) {
    this.#entries = new Set(entries.map(describe));
    this.#stamps.add(
      entries.flatMap((entry) =>
        entry.type === "file" && typeof entry.source === "string" ? entry.source : [],
      ),
    );
  }

  /** Whether the host has all of these, and nothing that has changed here since. */
  covers(entries: readonly FileEntry[]): boolean {
    return entries.every((entry) => this.#entries.has(describe(entry))) && !this.#stamps.haveChanged;
  }
}
