import { type FileHandle, lstat, mkdir, open } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import type { Permissions } from "./parts.js";

const MAX_PATH_BYTES = 4096;

/** Refuses a path from a peer unless it names something inside the folder that it is joined to. */
export function checkRelativePath(path: unknown): asserts path is string {
  const isPlain = (part: string) =>
    !["", ".", ".."].includes(part) && !part.includes("\0") && !part.includes(sep);
  if (typeof path === "string" && Buffer.byteLength(path) <= MAX_PATH_BYTES && path.split("/").every(isPlain))
    return;
  throw new Error(`the path ${JSON.stringify(String(path).slice(0, 200))} does not stay inside the folder`);
}

/** A folder that takes a peer's files. Nothing is written outside it, through a link, or over another file. */
export class Destination {
  readonly #root: string;
  readonly #folders = new Set(["."]);

  constructor(root: string) {
    this.#root = root;
  }

  /** With those that were made only to hold something. */
  get folderCount(): number {
    return this.#folders.size - 1;
  }

  async makeFolder(path: string): Promise<void> {
    checkRelativePath(path);
    await this.#makeFolder(path);
  }

  async createFile(path: string, { executable, ownerOnly }: Permissions): Promise<FileHandle> {
    checkRelativePath(path);
    await this.#makeFolder(dirname(path));
    // "x" also refuses a link.
    return open(join(this.#root, path), "wx", (executable ? 0o777 : 0o666) & (ownerOnly ? 0o700 : 0o777));
  }

  async #makeFolder(path: string): Promise<void> {
    if (this.#folders.has(path)) return;
    await this.#makeFolder(dirname(path));
    const folder = join(this.#root, path);
    await mkdir(folder).catch(async (error: NodeJS.ErrnoException) => {
      if (error.code !== "EEXIST") throw error;
      if (!(await lstat(folder)).isDirectory()) throw new Error(`${path} is there already, and is no folder`);
    });
    this.#folders.add(path);
  }
}
