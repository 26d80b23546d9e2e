import { statSync } from "node:fs";

function stampOf(path: string): string | undefined {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return undefined;
  }
}

/** Tells whether any of some files has been written, replaced or removed since it was added. */
export class FileStamps {
  readonly #stamps = new Map<string, string | undefined>();

  get haveChanged(): boolean {
    for (const [path, stamp] of this.#stamps) if (stampOf(path) !== stamp) return true;
    return false;
  }

  has(path: string): boolean {
    return this.#stamps.has(path);
  }

  isUnchanged(path: string): boolean {
    return this.has(path) && stampOf(path) === this.#stamps.get(path);
  }

  add(paths: Iterable<string>): void {
    for (const path of paths) if (!this.has(path)) this.#stamps.set(path, stampOf(path));
  }
}
