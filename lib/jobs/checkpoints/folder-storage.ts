import { mkdir, readdir, readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { writeSmallFile } from "../../support/records/atomic.js";
import { type LockOptions, type LockResult, tryLock } from "../../support/records/lock.js";
import { removeFolder } from "../../support/system/folders.js";
import { copyContents, digestOf, flushAllToDisk, flushToDisk } from "./files.js";
import { checkpointNames, nextName } from "./layout.js";
import { joinParts, type PartEntry } from "./parts.js";
import type { DraftPlace, FileSource, Storage } from "./storage.js";

const PART_NAME = /^rank-(\d+)$/;

function ifAbsent<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => {
    if (error.code === "ENOENT") return value;
    throw error;
  };
}

async function entriesOf(part: string, rank: number): Promise<PartEntry[]> {
  const found = await readdir(part, { recursive: true, withFileTypes: true });
  return found.map((entry) => ({
    rank,
    path: relative(part, join(entry.parentPath, entry.name)),
    isFolder: entry.isDirectory(),
  }));
}

/** Each rank's files are copied to a folder of their own in the draft. One rename then gives the checkpoint its name. */
export class FolderStorage implements Storage {
  readonly location: string;

  constructor(location: string) {
    this.location = location;
  }

  async tryLock(options: LockOptions): Promise<LockResult<AsyncDisposable>> {
    const { lock, holder } = tryLock(this.location, options);
    return lock ? { lock: { [Symbol.asyncDispose]: async () => lock[Symbol.dispose]() } } : { holder };
  }

  names(folder: string): Promise<string[]> {
    return readdir(this.#path(folder)).catch(ifAbsent([]));
  }

  read(path: string): Promise<string | undefined> {
    return readFile(this.#path(path), "utf8").catch(ifAbsent(undefined));
  }

  write(path: string, text: string): Promise<void> {
    return text === "" ? writeFile(this.#path(path), "") : writeSmallFile(this.#path(path), text);
  }

  /** Only the storage folder itself is made with its parents, so that a draft cannot bring back an ended attempt. */
  async makeFolder(path: string): Promise<void> {
    await mkdir(this.#path(path), { recursive: path === "" });
  }

  removeFolder(path: string): Promise<void> {
    return removeFolder(this.#path(path));
  }

  hasFolder(path: string): Promise<boolean> {
    return stat(this.#path(path)).then(() => true, ifAbsent(false));
  }

  /** Another user's files there could not be renamed or pruned. */
  async mayWriteTo(path: string): Promise<boolean> {
    if ((await stat(this.#path(path))).uid !== process.getuid!()) return false;
    await this.write(`${path}/.probe`, "");
    return true;
  }

  async checkpoints(): Promise<string[]> {
    return checkpointNames(await this.names(""));
  }

  async reserveName(): Promise<string> {
    return nextName(await this.names(""));
  }

  async addFiles(
    { folder }: DraftPlace,
    rank: number,
    source: FileSource,
    signal?: AbortSignal,
  ): Promise<void> {
    const part = this.#path(`${folder}/rank-${rank}`);
    await mkdir(part);
    if (typeof source === "function") await source(part);
    else {
      if (join(await realpath(this.location), sep).startsWith(join(await realpath(source), sep)))
        throw new Error(`it contains the storage folder, ${this.location}`);
      await copyContents(source, part, signal);
    }
    await flushAllToDisk(part);
  }

  async publish({ folder, name }: DraftPlace): Promise<void> {
    const ranks = (await this.names(folder)).flatMap((each) => PART_NAME.exec(each)?.[1] ?? []).map(Number);
    const first = Math.min(...ranks);
    const pathOf = (rank: number, path = "") => this.#path(`${folder}/rank-${rank}/${path}`);
    if (ranks.length > 1) {
      const entries = await Promise.all(ranks.map((rank) => entriesOf(pathOf(rank), rank)));
      const digest = ({ rank, path }: PartEntry) => digestOf(pathOf(rank, path));
      const joined = await joinParts(entries.flat(), async (a, b) => (await digest(a)) === (await digest(b)));
      for (const { rank, path, isFolder } of joined.filter((entry) => entry.rank !== first))
        await (isFolder ? mkdir(pathOf(first, path)) : rename(pathOf(rank, path), pathOf(first, path)));
      for (const path of ["", ...joined.filter(({ isFolder }) => isFolder).map(({ path }) => path)])
        await flushToDisk(pathOf(first, path));
    }
    await rename(pathOf(first), this.#path(name));
    await flushToDisk(this.location);
  }

  async discard(): Promise<void> {}

  /** Renamed first, so that a kill cannot leave half a checkpoint under a checkpoint's name. */
  async remove(name: string): Promise<void> {
    await this.removeFolder(".removing");
    await rename(this.#path(name), this.#path(".removing"));
    await this.removeFolder(".removing");
  }

  async open(name: string): Promise<string> {
    return this.#path(name);
  }

  #path(path: string): string {
    return join(this.location, path);
  }
}
