import { mkdirSync } from "node:fs";
import { mkdir, mkdtemp, readdir, realpath, rename, rm } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import type { LockOptions } from "../../support/records/lock.js";
import { checkIsFolder, copyContents, flushAllToDisk, flushToDisk } from "./files.js";
import { latestCheckpoint, listCheckpoints, nextCheckpoint } from "./layout.js";
import { StorageInUseError, StorageLock, type WaitOptions } from "./lock.js";
import { removeCheckpointsExcept } from "./retention.js";
import { SerialQueue } from "./serial.js";

const DRAFT_PREFIX = ".draft-";
/** How many checkpoints a job without a `storagePath` keeps. */
const TEMPORARY_KEPT = 3;

/** A job's checkpoints, as its ranks use them. */
export interface Checkpoints {
  /** A folder on this host with the latest checkpoint, once the commits that are under way have ended. */
  latest(): Promise<string | undefined>;
  /**
   * Copies `source` in as the latest checkpoint, and resolves to the copy's path. `signal` says that the rank has
   * stopped waiting, and so may be changing or deleting the folder. Nothing is committed then.
   */
  commit(source: string, signal: AbortSignal): Promise<string>;
}

export function notCommitted(source: string, { message }: Error): Error {
  return new Error(`The checkpoint "${source}" was not committed: ${message.replace(/\.$/, "")}.`);
}

/**
 * Writes checkpoints into a storage folder. Each is first a draft, in a hidden folder, and gets its name only when
 * all of it is on disk. So a kill at any moment leaves only whole checkpoints.
 */
export class CheckpointStore implements Checkpoints {
  readonly #folder: string;
  readonly #keep: number;
  readonly #lock?: StorageLock;
  readonly #queue = new SerialQueue();
  #draft?: string;

  /** Leave out `lock` only if nobody else can write to the folder. */
  constructor(folder: string, { keep = Infinity, lock }: { keep?: number; lock?: StorageLock } = {}) {
    this.#folder = folder;
    this.#keep = keep;
    this.#lock = lock;
    mkdirSync(folder, { recursive: true });
  }

  /** Takes the lock before any rank starts, so that a second job is refused before it has trained. */
  claim(options: WaitOptions): Promise<void> {
    return this.#queue.run(() =>
      this.#lock?.acquire(options).catch((error: unknown) => {
        // A job may resume from a folder that is read-only or full. Each commit tries again, and says why it cannot.
        if (error instanceof StorageInUseError || options.signal?.aborted) throw error;
      }),
    );
  }

  latest(): Promise<string | undefined> {
    return this.#queue.run(() => latestCheckpoint(this.#folder));
  }

  async commit(source: string, signal?: AbortSignal): Promise<string> {
    const copy = async (draft: string) => {
      await this.#checkSource(source);
      await copyContents(source, draft, signal);
      signal?.throwIfAborted();
    };
    try {
      return await this.#queue.run(async () => this.#commitDraft(await this.#writeDraft(copy)));
    } catch (error) {
      throw notCommitted(source, error as Error);
    }
  }

  /** The first half of a commit: `fill` gets an empty folder. Resolves to the draft, which replaces any earlier one. */
  writeDraft(fill: (draft: string) => Promise<unknown>): Promise<string> {
    return this.#queue.run(() => this.#writeDraft(fill));
  }

  /** The second half. Resolves to the checkpoint's path. */
  commitDraft(draft: string): Promise<string> {
    return this.#queue.run(() => this.#commitDraft(draft));
  }

  /** Waits for the commits that are under way, removes a draft that was never committed, and unlocks. */
  close(): Promise<void> {
    return this.#queue.run(async () => {
      try {
        if (this.#draft) await this.#removeDraft(this.#draft);
      } finally {
        this.#lock?.release();
      }
    });
  }

  async #checkSource(source: string): Promise<void> {
    await checkIsFolder(source);
    if (join(await realpath(this.#folder), sep).startsWith(join(await realpath(source), sep))) {
      throw new Error(`it contains the storage folder, ${this.#folder}`);
    }
  }

  async #writeDraft(fill: (draft: string) => Promise<unknown>): Promise<string> {
    await this.#lock?.acquire();
    // This also clears away the draft of a job that was killed.
    for (const name of await readdir(this.#folder)) {
      if (name.startsWith(DRAFT_PREFIX)) await rm(join(this.#folder, name), { recursive: true, force: true });
    }
    // A folder inside, since mkdtemp's own can be read by its owner alone.
    const draft = (this.#draft = join(await mkdtemp(join(this.#folder, DRAFT_PREFIX)), "copy"));
    try {
      await mkdir(draft);
      await fill(draft);
      await flushAllToDisk(draft);
      return draft;
    } catch (error) {
      await this.#removeDraft(draft);
      throw error;
    }
  }

  async #commitDraft(draft: string): Promise<string> {
    const path = nextCheckpoint(this.#folder);
    try {
      await rename(draft, path);
      await flushToDisk(this.#folder);
    } finally {
      await this.#removeDraft(draft);
    }
    if (this.#keep !== Infinity)
      await removeCheckpointsExcept(this.#folder, listCheckpoints(this.#folder).slice(-this.#keep));
    return path;
  }

  async #removeDraft(draft: string): Promise<void> {
    this.#draft = undefined;
    await rm(dirname(draft), { recursive: true, force: true });
  }
}

/** The store in `storagePath`, or without one in `temporary`, where it keeps only the last few. */
export function openCheckpoints(
  storagePath: string | undefined,
  temporary: () => string,
  lockOptions: LockOptions = {},
): CheckpointStore {
  return storagePath
    ? new CheckpointStore(storagePath, { lock: new StorageLock(storagePath, lockOptions) })
    : new CheckpointStore(temporary(), { keep: TEMPORARY_KEPT });
}
