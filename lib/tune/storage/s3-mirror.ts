import { mkdir, mkdtemp, readdir, readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHECKPOINT_NAME } from "../../jobs/checkpoints/layout.js";
import { StorageLock } from "../../jobs/checkpoints/lock.js";
import { S3Objects } from "../../jobs/checkpoints/s3/objects.js";
import { forEachAtOnce } from "../../jobs/checkpoints/s3/concurrency.js";
import { pathInside, S3Storage } from "../../jobs/checkpoints/s3/storage.js";
import { SerialQueue } from "../../jobs/checkpoints/serial.js";
import { removeFolderOrWarn } from "../../support/system/folders.js";
import { warn, warnOnce } from "../../support/validation/warnings.js";
import { TrialFile } from "./names.js";
import { isRayStateFile } from "./ray.js";
import { STATE_FILE } from "./state.js";
import type { SweepFolder } from "./sweep-folder.js";

const SAVE_EVERY_MS = 10_000;
const FILES_AT_ONCE = 8;
/** `writeSmallFile` adds a number to a file's name while it writes. */
const DRAFT = /\.(jsonl?|csv)\.\d+$/;
const READ_FILES = new Set<string>([STATE_FILE, ...Object.values(TrialFile)]);

/** Objects in S3 cannot be appended to. So a sweep works on a local copy of its small files, and uploads those that change. */
export class S3Mirror implements SweepFolder {
  readonly location: string;
  readonly path: string;
  readonly #objects: S3Objects;
  readonly #saves = new SerialQueue();
  /** By relative path, the size and time that a file had when it was last the same as its object. */
  readonly #stamps = new Map<string, string>();
  #lock?: StorageLock;
  #timer?: NodeJS.Timeout;

  static async open(url: string, access: "read" | "write"): Promise<S3Mirror> {
    const mirror = new S3Mirror(
      await S3Objects.open(url),
      await mkdtemp(join(tmpdir(), "torch-distributor-")),
    );
    try {
      if (access === "write") {
        mirror.#lock = new StorageLock(await S3Storage.open(url), {});
        await mirror.#lock.acquire({ notify: warn });
      }
      await mirror.#download();
    } catch (error) {
      await mirror[Symbol.asyncDispose]();
      throw error;
    }
    const save = () => mirror.save().catch(({ message }: Error) => warnOnce(message));
    if (access === "write") mirror.#timer = setInterval(() => void save(), SAVE_EVERY_MS).unref();
    return mirror;
  }

  private constructor(objects: S3Objects, path: string) {
    this.location = objects.url;
    this.path = path;
    this.#objects = objects;
  }

  /** The state is read first and sent last, so that it never calls a trial finished whose reports are not there. */
  save(): Promise<void> {
    return this.#saves.run(async () => {
      const state = await this.#readIfChanged(STATE_FILE);
      const paths = await readdir(this.path, { recursive: true });
      await forEachAtOnce(
        paths.filter((path) => path !== STATE_FILE),
        FILES_AT_ONCE,
        async (path) => {
          const send = await this.#readIfChanged(path);
          await send?.();
        },
      );
      await state?.();
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#timer) {
      clearInterval(this.#timer);
      await this.save().catch((cause: Error) => {
        throw new Error(`${cause.message} The sweep's latest files are kept in ${this.path}.`, { cause });
      });
    }
    await this.#lock?.release();
    await removeFolderOrWarn(this.path);
  }

  /** Resolves to a function that uploads what it has read. */
  async #readIfChanged(path: string): Promise<(() => Promise<void>) | undefined> {
    const stamp = await this.#stampOf(path);
    if (stamp === undefined || stamp === this.#stamps.get(path)) return undefined;
    // A draft of a file may have been renamed since the folder was listed.
    const bytes = await readFile(join(this.path, path)).catch(() => undefined);
    return bytes && (() => this.#objects.write(path, bytes).then(() => void this.#stamps.set(path, stamp)));
  }

  async #stampOf(path: string): Promise<string | undefined> {
    const stats = await stat(join(this.path, path)).catch(() => undefined);
    return stats?.isFile() && !DRAFT.test(path) ? `${stats.size} ${stats.mtimeMs}` : undefined;
  }

  /** The sweep's own files and each trial's, without going through the checkpoints' objects. */
  async #download(): Promise<void> {
    const list = async (folder: string) =>
      (await this.#objects.list(folder, { shallow: true })).map(({ path }) => path);
    const paths = await list("");
    const folders = paths.filter((path) => path.endsWith("/") && !CHECKPOINT_NAME.test(path.slice(0, -1)));
    await forEachAtOnce(folders, FILES_AT_ONCE, async (folder) => {
      await mkdir(pathInside(this.path, folder), { recursive: true });
      paths.push(...(await list(folder)));
    });
    const wanted = paths.filter((path) => READ_FILES.has(path.split("/").at(-1)!) || isRayStateFile(path));
    await forEachAtOnce(wanted, FILES_AT_ONCE, async (path) => {
      await this.#objects.download(path, pathInside(this.path, path));
      this.#stamps.set(path, (await this.#stampOf(path))!);
    });
  }
}
