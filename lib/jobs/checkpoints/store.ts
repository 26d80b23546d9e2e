import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import type { HostSettings } from "../../protocol/messages.js";

export const CHECKPOINT_NAME = /^checkpoint_(\d+)$/;
const DRAFT_PREFIX = ".draft-";

async function flushToDisk(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.sync().finally(() => file.close());
}

async function flushAllToDisk(folder: string): Promise<void> {
  for (const name of ["", ...(await readdir(folder, { recursive: true }))])
    await flushToDisk(join(folder, name));
}

/** Links are followed, so the copy does not depend on anything outside it. */
async function copyContents(source: string, target: string, signal: AbortSignal): Promise<void> {
  for (const name of await readdir(source)) {
    signal.throwIfAborted();
    const [from, to] = [join(source, name), join(target, name)];
    const stats = await stat(from);
    if (stats.isDirectory()) await mkdir(to).then(() => copyContents(from, to, signal));
    else if (stats.isFile()) await copyFile(from, to);
    else throw new Error(`${from} is neither a file nor a folder`);
  }
}

export async function checkIsFolder(source: string): Promise<void> {
  if (!existsSync(source) || !(await stat(source)).isDirectory()) throw new Error("it must be a folder");
}

export function notCommitted(source: string, { message }: Error): Error {
  return new Error(`The checkpoint "${source}" was not committed: ${message}.`);
}

/** Where a job's checkpoints are kept. */
export interface Checkpoints {
  latest(): string | undefined | Promise<string | undefined>;
  /**
   * Copies `source` in as the latest checkpoint, and resolves to the copy's path. `signal` says that the folder's
   * owner has stopped waiting, and so may be changing or deleting it.
   */
  commit(source: string, signal: AbortSignal): Promise<string>;
  /** Resolves when no commit is under way. */
  idle(): Promise<void>;
}

/** Numbered checkpoint folders. One gets its name only when all of it is on disk, so a kill never tears it. */
export class CheckpointStore implements Checkpoints {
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

  commit(source: string, signal: AbortSignal): Promise<string> {
    return this.add(async (folder) => {
      await this.#checkSource(source);
      await copyContents(source, folder, signal);
      signal.throwIfAborted();
    }).catch((error: Error) => {
      throw notCommitted(source, error);
    });
  }

  /** Commits what `fill` puts into an empty folder. */
  add(fill: (folder: string) => Promise<unknown>): Promise<string> {
    const committed = this.#commits.then(() => this.#commit(fill));
    this.#commits = committed.catch(() => {});
    return committed;
  }

  async idle(): Promise<void> {
    await this.#commits;
  }

  #list(): { index: number; path: string }[] {
    return readdirSync(this.#folder)
      .filter((name) => CHECKPOINT_NAME.test(name))
      .map((name) => ({ index: Number(CHECKPOINT_NAME.exec(name)![1]), path: join(this.#folder, name) }))
      .sort((a, b) => a.index - b.index);
  }

  async #checkSource(source: string): Promise<void> {
    await checkIsFolder(source);
    if (join(await realpath(this.#folder), sep).startsWith(join(await realpath(source), sep))) {
      throw new Error(`it contains the storage folder, ${this.#folder}`);
    }
  }

  async #commit(fill: (folder: string) => Promise<unknown>): Promise<string> {
    await this.#removeDrafts();
    const draft = await mkdtemp(join(this.#folder, DRAFT_PREFIX));
    const index = (this.#list().at(-1)?.index ?? -1) + 1;
    const path = join(this.#folder, `checkpoint_${String(index).padStart(6, "0")}`);
    try {
      await mkdir(join(draft, "copy"));
      await fill(join(draft, "copy"));
      await flushAllToDisk(join(draft, "copy"));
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

/** The store that a job's settings ask for. Without a storage path it is in `scratch`, and keeps only the last few. */
export function openCheckpoints(
  { storagePath }: Pick<HostSettings, "storagePath">,
  scratch: string,
): CheckpointStore {
  return storagePath ? new CheckpointStore(storagePath) : new CheckpointStore(scratch, { keep: 3 });
}
