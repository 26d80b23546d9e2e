import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { join, sep } from "node:path";

const COMMITTED = /^checkpoint_(\d+)$/;
const DRAFT_PREFIX = ".draft-";

async function flushToDisk(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.sync().finally(() => file.close());
}

/** Links are followed, so the copy does not depend on anything outside it. */
async function copyContents(source: string, target: string, signal: AbortSignal): Promise<void> {
  for (const name of await readdir(source)) {
    signal.throwIfAborted();
    const [from, to] = [join(source, name), join(target, name)];
    const stats = await stat(from);
    if (stats.isDirectory()) await mkdir(to).then(() => copyContents(from, to, signal));
    else if (stats.isFile()) await copyFile(from, to).then(() => flushToDisk(to));
    else throw new Error(`${from} is neither a file nor a folder`);
  }
  await flushToDisk(target);
}

/** Numbered checkpoint folders. One gets its name only when all of it is on disk, so a kill never tears it. */
export class CheckpointStore {
  readonly #folder: string;
  readonly #keep: number;
  #commits: Promise<unknown> = Promise.resolve();

  constructor(folder: string, { keep = Infinity } = {}) {
    this.#folder = folder;
    this.#keep = keep;
    mkdirSync(folder, { recursive: true });
  }

  latest(): string | undefined {
    return this.#list().at(-1)?.path;
  }

  /**
   * Copies `source` in as the latest checkpoint, and resolves to the copy's path. `signal` says that the folder's
   * owner has stopped waiting, and so may be changing or deleting it.
   */
  commit(source: string, signal: AbortSignal): Promise<string> {
    const committed = this.#commits.then(() => this.#commit(source, signal));
    this.#commits = committed.catch(() => {});
    return committed.catch((error: Error) => {
      throw new Error(`The checkpoint "${source}" was not committed: ${error.message}.`);
    });
  }

  async idle(): Promise<void> {
    await this.#commits;
  }

  #list(): { index: number; path: string }[] {
    return readdirSync(this.#folder)
      .filter((name) => COMMITTED.test(name))
      .map((name) => ({ index: Number(COMMITTED.exec(name)![1]), path: join(this.#folder, name) }))
      .sort((a, b) => a.index - b.index);
  }

  async #commit(source: string, signal: AbortSignal): Promise<string> {
    if (!existsSync(source) || !(await stat(source)).isDirectory()) throw new Error("it must be a folder");
    if (join(await realpath(this.#folder), sep).startsWith(join(await realpath(source), sep))) {
      throw new Error(`it contains the storage folder, ${this.#folder}`);
    }
    await this.#removeDrafts();
    const draft = await mkdtemp(join(this.#folder, DRAFT_PREFIX));
    const index = (this.#list().at(-1)?.index ?? -1) + 1;
    const path = join(this.#folder, `checkpoint_${String(index).padStart(6, "0")}`);
    try {
      await mkdir(join(draft, "copy"));
      await copyContents(source, join(draft, "copy"), signal);
      signal.throwIfAborted();
      await rename(join(draft, "copy"), path);
      await flushToDisk(this.#folder);
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
    for (const old of this.#list().slice(0, -this.#keep))
      await rm(old.path, { recursive: true, force: true });
    return path;
  }

  /** A draft that is still here belongs to an agent that was killed. */
  async #removeDrafts(): Promise<void> {
    for (const name of await readdir(this.#folder)) {
      if (name.startsWith(DRAFT_PREFIX)) await rm(join(this.#folder, name), { recursive: true, force: true });
    }
  }
}
