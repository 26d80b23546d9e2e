import { mkdir, mkdtemp, readdir, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as locks from "../../../support/records/lock.js";
import { removeFolder } from "../../../support/system/folders.js";
import { checkpointNames, nextName } from "../layout.js";
import { joinParts, type PartEntry } from "../parts.js";
import { SerialQueue } from "../serial.js";
import type { DraftPlace, FileSource, Storage } from "../storage.js";
import { S3Objects } from "./objects.js";
import { forEachAtOnce } from "./concurrency.js";

const MARKER_PREFIX = ".torch-distributor-";
/** In a checkpoint, before any of its files and until the last one is deleted. */
const BEGUN = `${MARKER_PREFIX}begun`;
/** After all of its files, and listing them. */
const COMMITTED = `${MARKER_PREFIX}committed.json`;
/** S3 has no empty folders. */
const FOLDER = ".folder";
const FILES_AT_ONCE = 4;
/** Only one such file is uploaded at a time, so that memory stays bounded however many ranks a host has. */
const LARGE_BYTES = 2 ** 20;

interface Entry extends PartEntry {
  size?: number;
  digest?: string;
}

async function listEntries(root: string, rank: number, folder = ""): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const name of await readdir(join(root, folder))) {
    const path = join(folder, name);
    const stats = await stat(join(root, path));
    if (stats.isFile()) entries.push({ rank, path, isFolder: false, size: stats.size });
    else if (!stats.isDirectory()) throw new Error(`${join(root, path)} is neither a file nor a folder`);
    else entries.push({ rank, path, isFolder: true }, ...(await listEntries(root, rank, path)));
  }
  return entries.filter(({ path }) => !path.startsWith(MARKER_PREFIX));
}

/** A key may hold what no path should. */
export function pathInside(folder: string, path: string): string {
  if (path.split("/").includes(".."))
    throw new Error(`the object "${path}" would be written outside its folder`);
  return join(folder, path);
}

/**
 * S3 has no rename, so ranks upload straight to the checkpoint's prefix, and an object that is written last commits it.
 * A prefix with neither of our markers was put there by another tool, such as Ray or `aws s3 sync`, and counts as whole.
 */
export class S3Storage implements Storage {
  readonly location: string;
  readonly #objects: S3Objects;
  readonly #knownWhole = new Set<string>();
  readonly #largeUploads = new SerialQueue();

  static async open(url: string): Promise<S3Storage> {
    return new S3Storage(await S3Objects.open(url));
  }

  private constructor(objects: S3Objects) {
    this.location = objects.url;
    this.#objects = objects;
  }

  /** As a folder is locked. That works since a listing in S3 has every write that ended before it. */
  async tryLock(options: locks.LockOptions): Promise<locks.LockResult<AsyncDisposable>> {
    const own = locks.newClaim(options);
    let touching = this.#objects.write(own, "");
    await touching;
    const touch = () => (touching = touching.then(() => this.#objects.write(own, "")).catch(() => {}));
    const heartbeat = setInterval(() => void touch(), locks.HEARTBEAT_MS).unref();
    const unlock = async () => {
      clearInterval(heartbeat);
      await touching;
      await this.#objects.remove([own]);
    };
    try {
      for (const { path, modifiedAt } of await this.#objects.list(".lock-", { shallow: true })) {
        if (path === own || !locks.CLAIM.test(path)) continue;
        const holder = locks.holderOf(path, modifiedAt, own);
        if (holder) return await unlock().then(() => ({ holder }));
        await this.#objects.remove([path]);
      }
    } catch (error) {
      clearInterval(heartbeat);
      throw error;
    }
    return { lock: { [Symbol.asyncDispose]: unlock } };
  }

  async names(folder: string): Promise<string[]> {
    const start = folder && `${folder}/`;
    const found = await this.#objects.list(start, { shallow: true });
    return found.map(({ path }) => path.slice(start.length).replace(/\/$/, ""));
  }

  read(path: string): Promise<string | undefined> {
    return this.#objects.read(path);
  }

  write(path: string, text: string): Promise<void> {
    return this.#objects.write(path, text);
  }

  async makeFolder(path: string): Promise<void> {
    if (path !== "") await this.write(`${path}/${FOLDER}`, "");
  }

  async removeFolder(path: string): Promise<void> {
    await this.#objects.remove(await this.#pathsIn(path));
  }

  async hasFolder(path: string): Promise<boolean> {
    return (await this.read(`${path}/${FOLDER}`)) !== undefined;
  }

  async mayWriteTo(path: string): Promise<boolean> {
    await this.write(`${path}/.probe`, "");
    return true;
  }

  async checkpoints(): Promise<string[]> {
    const names = checkpointNames(await this.names(""));
    await forEachAtOnce(names, FILES_AT_ONCE, (name) => this.#isWhole(name));
    return names.filter((name) => this.#knownWhole.has(name));
  }

  /** Past the unfinished ones too, into which a lost host may still be uploading. */
  async reserveName(): Promise<string> {
    const name = nextName(await this.names(""));
    await this.write(`${name}/${BEGUN}`, "");
    return name;
  }

  async addFiles(draft: DraftPlace, rank: number, source: FileSource, signal?: AbortSignal): Promise<void> {
    if (typeof source === "function") {
      const folder = await mkdtemp(join(tmpdir(), "torch-distributor-"));
      return source(folder)
        .then(() => this.addFiles(draft, rank, folder, signal))
        .finally(() => removeFolder(folder));
    }
    const entries = await listEntries(source, rank);
    const files = entries.filter(({ isFolder }) => !isFolder);
    await forEachAtOnce(files, FILES_AT_ONCE, async (file) => {
      const upload = () =>
        this.#objects.upload(`${draft.name}/${file.path}`, join(source, file.path), signal);
      Object.assign(file, await (file.size! > LARGE_BYTES ? this.#largeUploads.run(upload) : upload()));
    });
    await this.write(`${draft.folder}/rank-${rank}.json`, JSON.stringify(entries));
  }

  async publish({ folder, name }: DraftPlace): Promise<void> {
    const parts: Entry[][] = [];
    const lists = (await this.#pathsIn(folder)).filter((path) => path.endsWith(".json"));
    await forEachAtOnce(lists, FILES_AT_ONCE, async (path) =>
      parts.push(JSON.parse((await this.read(path))!)),
    );
    const entries = await joinParts(parts.flat(), (a, b) => a.digest === b.digest);
    const files = entries.map(({ path, isFolder, size }) => ({ path, isFolder, size }));
    await this.write(`${name}/${COMMITTED}`, JSON.stringify({ files }));
    const earlier = checkpointNames(await this.names(""));
    for (const other of earlier.slice(0, earlier.indexOf(name)))
      if (!(await this.#isWhole(other))) await this.remove(other);
  }

  /** The first marker stays until a later commit, since another host's upload may still land. */
  async discard({ name }: DraftPlace): Promise<void> {
    if (!(await this.#isWhole(name))) await this.#removeFiles(name);
  }

  async remove(name: string): Promise<void> {
    this.#knownWhole.delete(name);
    await this.write(`${name}/${BEGUN}`, "");
    await this.#objects.remove([`${name}/${COMMITTED}`]);
    await this.#removeFiles(name);
    await this.#objects.remove([`${name}/${BEGUN}`]);
  }

  async open(name: string, spare: string, signal?: AbortSignal): Promise<string> {
    await mkdir(spare);
    await forEachAtOnce(await this.#entriesOf(name), FILES_AT_ONCE, async ({ path, isFolder, size }) => {
      const target = pathInside(spare, path);
      await mkdir(isFolder ? target : dirname(target), { recursive: true });
      if (isFolder) return;
      const found = await this.#objects.download(`${name}/${path}`, target, signal);
      if (size !== undefined && found !== size)
        throw new Error(
          `${this.location}/${name}/${path} has ${found} bytes, but was committed with ${size}`,
        );
    });
    return spare;
  }

  async #entriesOf(name: string): Promise<Omit<Entry, "rank">[]> {
    const listed = await this.read(`${name}/${COMMITTED}`);
    if (listed !== undefined) return (JSON.parse(listed) as { files: Entry[] }).files;
    const paths = (await this.#pathsIn(name)).map((path) => path.slice(name.length + 1));
    if (paths.length === 0 || paths.includes(BEGUN))
      throw new Error(`${this.location}/${name} has been removed`);
    return paths.map((path) => ({ path, isFolder: path === "" || path.endsWith("/") }));
  }

  async #isWhole(name: string): Promise<boolean> {
    if (this.#knownWhole.has(name)) return true;
    const markers = (await this.#objects.list(`${name}/${MARKER_PREFIX}`)).map(({ path }) => path);
    const isWhole =
      markers.length > 0 ? markers.includes(`${name}/${COMMITTED}`) : (await this.#pathsIn(name)).length > 0;
    if (isWhole) this.#knownWhole.add(name);
    return isWhole;
  }

  async #removeFiles(name: string): Promise<void> {
    await this.#objects.abortUploads(`${name}/`);
    await this.#objects.remove((await this.#pathsIn(name)).filter((path) => path !== `${name}/${BEGUN}`));
  }

  async #pathsIn(folder: string): Promise<string[]> {
    return (await this.#objects.list(`${folder}/`)).map(({ path }) => path);
  }
}
