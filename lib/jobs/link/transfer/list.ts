import { isUtf8 } from "node:buffer";
import { access, constants, readdir, realpath, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { isWithin } from "../../../support/validation/path.js";
import type { Permissions } from "./parts.js";

/** Something to send, and its `path` within the receiver's folder. */
export type FileEntry =
  | { type: "folder"; path: string }
  /** `source` is a path on this host, or the content itself. */
  | { type: "file"; path: string; size: number; permissions?: Permissions; source: string | Uint8Array[] };

export interface ListOptions {
  /** The path that `source` is to have at the receiver. By default a folder's contents go into the receiver's. */
  as?: string;
  /** Refuses a link that leads out of `source`. */
  confined?: boolean;
  /** Names that are left out wherever they are found inside `source`. */
  except?: readonly string[];
  /** Called in place of an error for what cannot be sent: such a link, a broken one, a socket, an unreadable file. */
  onSkip?: (path: string, reason: string) => void;
}

/** For a name that is not UTF-8: its other bytes than ASCII, as a shell's $'…' takes them. */
const escapeBytes = (name: Buffer) =>
  name.toString("latin1").replaceAll(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);

export function contentEntry(path: string, source: Uint8Array[]): FileEntry {
  const size = source.reduce((sum, chunk) => sum + chunk.length, 0);
  return { type: "file", path, size, source };
}

/** A file, or a folder with all that is in it. A link travels as a copy of what it leads to. */
export async function listFiles(source: string, options: ListOptions = {}): Promise<FileEntry[]> {
  const root = await realpath(source);
  const entries: FileEntry[] = [];

  function refuse(file: string, reason: string): undefined {
    if (!options.onSkip) throw new Error(`${file} cannot be sent: ${reason}`);
    options.onSkip(file, reason);
  }

  /** Adds the entry, and resolves to the names in it. Its errors are the reason why it cannot be sent. */
  async function add(file: string, path: string, foldersAbove: string[]) {
    const real = await realpath(file).catch((error: NodeJS.ErrnoException) => {
      throw ["ENOENT", "ELOOP"].includes(error.code!) ? new Error("it is a link that leads nowhere") : error;
    });
    if (options.confined && !isWithin(root, real)) throw new Error("it is a link that leaves the folder");
    if (foldersAbove.includes(real)) throw new Error("it is a link to a folder that contains it");
    const stats = await stat(real);
    if (stats.isFile()) {
      await access(real, constants.R_OK);
      const permissions = { executable: (stats.mode & 0o100) !== 0, ownerOnly: (stats.mode & 0o077) === 0 };
      return void entries.push({ type: "file", path, size: stats.size, permissions, source: real });
    }
    if (!stats.isDirectory()) throw new Error("it is neither a file nor a folder");
    const names = await readdir(real, { encoding: "buffer" });
    if (path !== "") entries.push({ type: "folder", path });
    return { real, names };
  }

  async function visit(file: string, path: string, foldersAbove: string[]): Promise<void> {
    const folder = await add(file, path, foldersAbove).catch(({ code, message }: NodeJS.ErrnoException) =>
      refuse(file, code ? `it cannot be read (${code})` : message),
    );
    if (!folder) return;
    for (const name of folder.names.filter((name) => !isUtf8(name)))
      refuse(join(file, escapeBytes(name)), "its name is not UTF-8");
    for (const name of folder.names.filter(isUtf8).map(String).sort()) {
      if (options.except?.includes(name)) continue;
      await visit(join(file, name), posix.join(path, name), [...foldersAbove, folder.real]);
    }
  }

  await visit(source, options.as ?? "", []);
  return entries;
}
