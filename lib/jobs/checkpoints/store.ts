/**
 * Commits checkpoints to a storage, for ranks on any number of hosts. Beside the checkpoints, a storage holds:
 *
 *     .draft-ATTEMPT/                  there only while that attempt may commit
 *       ID.checkpoint_000007/          a draft, which is to get that name
 *         FIRST-LAST.done              these ranks' files are in it
 *       ID.committed                   the last sharded draft that became a checkpoint
 *
 * So hosts that all reach the storage need no driver to commit together. And each attempt removes the folders of
 * earlier ones, so a host that was given up for lost cannot put an old checkpoint after a newer one.
 */
import { randomBytes } from "node:crypto";
import type { CheckpointConfig, Draft, DraftProgress } from "../../protocol/messages.js";
import type { LockOptions } from "../../support/records/lock.js";
import { joinLocation } from "../../support/validation/path.js";
import { CHECKPOINT_NAME } from "./layout.js";
import { StorageInUseError, StorageLock, type WaitOptions } from "./lock.js";
import { readScores, type Scores, writeScores } from "./marker.js";
import { removeCheckpointsExcept, selectCheckpoints } from "./retention.js";
import { SerialQueue } from "./serial.js";
import { type DraftPlace, type FileSource, openStorage, type Storage } from "./storage.js";

const DRAFT_PREFIX = ".draft-";
const DONE_NAME = /^(\d+)-(\d+)\.done$/;
/** How many checkpoints a job without a `storagePath` keeps. */
const TEMPORARY_KEPT = 3;

/** The name of that job's storage folder, in its owner's temporary folder. */
export const TEMPORARY_CHECKPOINTS = "checkpoints";

export const newAttemptId = (): string => randomBytes(8).toString("hex");

/** Another node's request must not name a path. */
function word(text: string | number): string {
  if (/^\w+$/.test(String(text))) return String(text);
  throw new Error(`"${text}" is no part of a draft's name`);
}

const attemptFolder = (attempt: string) => DRAFT_PREFIX + word(attempt);

function placeOf({ attempt, id, name }: Draft): DraftPlace {
  if (!CHECKPOINT_NAME.test(name)) throw new Error(`"${name}" is no checkpoint's name`);
  return { folder: `${attemptFolder(attempt)}/${word(id)}.${name}`, name };
}

export class CheckpointStore {
  readonly #storage: Storage;
  readonly #config: CheckpointConfig;
  readonly #queue = new SerialQueue();
  #lock?: StorageLock;
  /** The attempt that we began, and whether its folder could be made. */
  #attempt?: { id: string; hasFolder: boolean };

  /** The store in `storagePath`, or without one in `temporary`, where by default it keeps only the last few. */
  static async open(
    { storagePath, checkpointConfig }: { storagePath?: string; checkpointConfig?: CheckpointConfig },
    temporary?: () => string,
  ): Promise<CheckpointStore> {
    const numToKeep = checkpointConfig?.numToKeep ?? (storagePath ? undefined : TEMPORARY_KEPT);
    return new CheckpointStore(await openStorage(storagePath ?? temporary!()), {
      ...checkpointConfig,
      numToKeep,
    });
  }

  private constructor(storage: Storage, config: CheckpointConfig) {
    this.#storage = storage;
    this.#config = config;
  }

  /**
   * For the one process that owns the storage, before any rank starts. With `lock`, a second job is refused before
   * it has trained. Leave that out only if nobody else can write there.
   */
  beginAttempt(id: string, lock?: LockOptions & WaitOptions): Promise<void> {
    return this.#queue.run(async () => {
      if (!this.#attempt) {
        await readScores(this.#storage);
        await this.#storage.makeFolder("");
        this.#lock = lock && new StorageLock(this.#storage, lock);
      }
      this.#attempt = { id, hasFolder: false };
      await this.#makeAttemptFolder(lock).catch((error: unknown) => {
        // A job may resume from a folder that is read-only or full. Each commit tries again, and says why it cannot.
        if (error instanceof StorageInUseError || lock?.signal?.aborted) throw error;
      });
    });
  }

  /** For another process: whether this is the storage in which the owner began that attempt, and we can write to it. */
  async isOpenTo(attempt: string): Promise<boolean> {
    const folder = attemptFolder(attempt);
    try {
      return (await this.#storage.hasFolder(folder)) && (await this.#storage.mayWriteTo(folder));
    } catch {
      return false;
    }
  }

  createDraft(attempt: string, id: string): Promise<Draft> {
    return this.#queue.run(async () => {
      if (this.#attempt?.hasFolder === false) await this.#makeAttemptFolder();
      await this.#checkIsCurrent(attempt);
      const draft = { attempt, id, name: await this.#storage.reserveName() };
      await this.#storage.makeFolder(placeOf(draft).folder);
      return draft;
    });
  }

  addFiles(draft: Draft, rank: number, source: FileSource, signal?: AbortSignal): Promise<void> {
    return this.#storage.addFiles(placeOf(draft), Number(word(rank)), source, signal);
  }

  markDone(draft: Draft, firstRank: number, lastRank: number): Promise<void> {
    return this.#storage.write(`${placeOf(draft).folder}/${word(firstRank)}-${word(lastRank)}.done`, "");
  }

  async progress(attempt: string, id: string): Promise<DraftProgress> {
    const names = await this.#storage.names(attemptFolder(attempt));
    if (names.includes(`${id}.committed`)) return { isCommitted: true, done: [] };
    const name = names.find((each) => each.startsWith(`${id}.`))?.slice(id.length + 1);
    if (name === undefined) return { isCommitted: false, done: [] };
    const draft = { attempt, id, name };
    const marks = (await this.#storage.names(placeOf(draft).folder)).map((each) => DONE_NAME.exec(each));
    const done = marks.flatMap((mark): DraftProgress["done"] => (mark ? [[+mark[1]!, +mark[2]!]] : []));
    return { isCommitted: false, draft, done };
  }

  /** Makes the draft the latest checkpoint, and resolves to its path or URL. `announce` tells other hosts of it. */
  commit(draft: Draft, { score, announce }: { score?: number; announce?: boolean }): Promise<string> {
    return this.#queue.run(async () => {
      const place = placeOf(draft);
      await this.#checkIsCurrent(draft.attempt);
      const scores = await this.#recordScore(draft.name, score);
      await this.#storage.publish(place);
      if (announce) await this.#announce(draft);
      await this.#storage.removeFolder(place.folder);
      if (this.#config.numToKeep !== undefined) {
        const names = await this.#storage.checkpoints();
        const kept = selectCheckpoints(names, this.#config, (name, metric) => scores[name]?.[metric]);
        await removeCheckpointsExcept(this.#storage, kept);
      }
      return joinLocation(this.#storage.location, draft.name);
    });
  }

  discard(draft: Draft): Promise<void> {
    return this.#queue.run(async () => {
      await this.#storage.discard(placeOf(draft));
      await this.#storage.removeFolder(placeOf(draft).folder);
    });
  }

  /** The latest checkpoint's name, once the commits that are under way have ended. */
  latest(): Promise<string | undefined> {
    return this.#queue.run(async () => (await this.#storage.checkpoints()).at(-1));
  }

  open(name: string, spare: string, signal?: AbortSignal): Promise<string> {
    return this.#storage.open(word(name), spare, signal);
  }

  /** Waits for the commits that are under way. The owner then ends its attempt, and unlocks. */
  close(): Promise<void> {
    return this.#queue.run(async () => {
      try {
        if (this.#attempt?.hasFolder) await this.#storage.removeFolder(attemptFolder(this.#attempt.id));
      } finally {
        await this.#lock?.release();
      }
    });
  }

  async #makeAttemptFolder(wait?: WaitOptions): Promise<void> {
    await this.#lock?.acquire(wait);
    for (const name of await this.#storage.names(""))
      if (name.startsWith(DRAFT_PREFIX)) await this.#storage.removeFolder(name);
    await this.#storage.makeFolder(attemptFolder(this.#attempt!.id));
    this.#attempt!.hasFolder = true;
  }

  async #checkIsCurrent(attempt: string): Promise<void> {
    if (!(await this.#storage.hasFolder(attemptFolder(attempt))))
      throw new Error(`${this.#storage.location} is no longer open to this attempt, or cannot be written`);
  }

  /** Before the checkpoint exists, so that a kill cannot leave it without its score. */
  async #recordScore(name: string, score: number | undefined): Promise<Scores> {
    const { checkpointScoreAttribute: metric } = this.#config;
    const stored = await readScores(this.#storage);
    if (stored && metric === undefined && !stored[name]) return stored;
    const kept = (await this.#storage.checkpoints()).map((each) => [each, stored?.[each]]);
    const own = metric === undefined || score === undefined ? undefined : { [metric]: score };
    const scores = Object.fromEntries([...kept, [name, own]]) as Scores;
    await writeScores(this.#storage, scores);
    return scores;
  }

  /** Every host has a part in this draft, and so has seen the last announcement. */
  async #announce({ attempt, id }: Draft): Promise<void> {
    const folder = attemptFolder(attempt);
    const earlier = (await this.#storage.names(folder)).filter((name) => name.endsWith(".committed"));
    await this.#storage.makeFolder(`${folder}/${id}.committed`);
    for (const name of earlier) await this.#storage.removeFolder(`${folder}/${name}`);
  }
}

/** Copies a local folder in as the latest checkpoint, for a caller that is no job and has locked `storagePath`. */
export async function commitFolder(storagePath: string, source: string): Promise<string> {
  const [store, attempt] = [await CheckpointStore.open({ storagePath }), newAttemptId()];
  try {
    await store.beginAttempt(attempt);
    const draft = await store.createDraft(attempt, "0");
    await store.addFiles(draft, 0, source);
    return await store.commit(draft, {});
  } finally {
    await store.close();
  }
}
