import { readdir, realpath, stat } from "node:fs/promises";
import { join, posix, sep } from "node:path";

/** Something to send, and its `path` within the receiver's folder. */
export type FileEntry =
  | { type: "folder"; path: string }
  /** `source` is a path on this host, or the content itself. */
  | { type: "file"; path: string; size: number; executable: boolean; source: string | Uint8Array[] };

export interface ListOptions {
  /** The path that `source` is to have at the receiver. By default a folder's contents go into the receiver's. */
  as?: string;
  /** Refuses a link that leads out of `source`. */
  confined?: boolean;
  /** Names that are left out wherever they are found inside `source`. */
  except?: readonly string[];
  /** Called in place of an error for what cannot be sent: such a link, a broken one, a loop, a socket. */
  onSkip?: (path: string, reason: string) => void;
}

const isWithin = (folder: string, path: string) => join(path, sep).startsWith(join(folder, sep));

export function contentEntry(path: string, source: Uint8Array[]): FileEntry {
  const size = source.reduce((sum, chunk) => sum + chunk.length, 0);
  return { type: "file", path, size, executable: false, source };
}

/** A file, or a folder with all that is in it. A link travels as a copy of what it leads to. */
export async function listFiles(source: string, options: ListOptions = {}): Promise<FileEntry[]> {
  const root = await realpath(source);
  const entries: FileEntry[] = [];

  function refuse(file: string, reason: string): void {
    if (!options.onSkip) throw new Error(`${file} cannot be sent: ${reason}`);
    options.onSkip(file, reason);
  }

  async function visit(file: string, path: string, foldersAbove: string[]): Promise<void> {
    const real = await realpath(file).catch(() => undefined);
    if (real === undefined) return refuse(file, "it is a link that leads nowhere");
    if (options.confined && !isWithin(root, real)) return refuse(file, "it is a link that leaves the folder");
    if (foldersAbove.includes(real)) return refuse(file, "it is a link to a folder that contains it");
    const stats = await stat(real);
    if (stats.isFile()) {
      const executable = (stats.mode & 0o100) !== 0;
      return void entries.push({ type: "file", path, size: stats.size, executable, source: real });
    }
    if (!stats.isDirectory()) return refuse(file, "it is neither a file nor a folder");
    if (path !== "") entries.push({ type: "folder", path });
    const names = (await readdir(real)).filter((name) => !options.except?.includes(name));
    for (const name of names.sort())
      await visit(join(file, name), posix.join(path, name), [...foldersAbove, real]);
  }

  await visit(source, options.as ?? "", []);
  return entries;
}
