import type { ShardFailure } from "../../protocol/messages.js";
import { onAnyAbort } from "../../support/system/abort.js";
import { checkIsFolder } from "./files.js";
import { SerialQueue } from "./serial.js";
import { ShardedCommit, type ShardSettings } from "./shards.js";

export interface WriterSettings extends Omit<ShardSettings, "inTurn"> {
  /** Tells the other hosts, whose ranks would otherwise wait for this one's. */
  announceFailure: (failure: ShardFailure) => void;
}

/** A rank's folder. `hungUp` says that the rank has stopped waiting, and so may be changing it. Nothing is committed then. */
export interface Offer {
  rank: number;
  folder: string;
  score?: number;
  hungUp: AbortSignal;
}

function notCommitted(folder: string, { message }: Error): Error {
  return new Error(`The checkpoint "${folder}" was not committed: ${message.replace(/\.$/, "")}.`);
}

/** Commits what one host's ranks report in one attempt. */
export class CheckpointWriter {
  readonly #settings: WriterSettings;
  readonly #turns = new SerialQueue();
  /** By rank, how many sharded reports it has made. */
  readonly #numReports = new Map<number, number>();
  readonly #sharded = new Map<number, ShardedCommit>();
  /** By number, for ranks that have yet to come. The one under `undefined` holds for all. */
  readonly #failures = new Map<number | undefined, string>();
  #numDrafts = 0;

  constructor(settings: WriterSettings) {
    this.#settings = settings;
  }

  /** Resolves to the checkpoint's path or URL. */
  async commit({ rank, folder, score, hungUp }: Offer): Promise<string> {
    if (rank !== 0)
      throw new Error(
        `Only rank 0 may report a checkpoint, but rank ${rank} passed one. To have every rank add its files, pass sharded too.`,
      );
    const commit = async () => {
      await checkIsFolder(folder);
      const store = await this.#settings.store();
      const draft = await store.createDraft(this.#settings.attempt, String(this.#numDrafts++));
      try {
        await store.addFiles(draft, rank, folder, hungUp);
        hungUp.throwIfAborted();
        return await store.commit(draft, { score });
      } catch (error) {
        await store.discard(draft).catch(() => {});
        throw error;
      }
    };
    return this.#turns.run(commit).catch((error: Error) => Promise.reject(notCommitted(folder, error)));
  }

  /** Resolves once every rank has added its folder: to the checkpoint for the first rank, and to nothing for the others. */
  async commitShard({ rank, folder, score, hungUp }: Offer): Promise<string | undefined> {
    if (!this.#settings.ownRanks.includes(rank))
      throw new Error(`Rank ${rank} is a service, and has no part in a sharded checkpoint.`);
    const number = this.#numReports.get(rank) ?? 0;
    this.#numReports.set(rank, number + 1);
    try {
      const failure = this.#failures.get(number) ?? this.#failures.get(undefined);
      if (failure !== undefined) throw new Error(failure);
      const commit = this.#sharded.get(number) ?? this.#beginSharded(number);
      commit.add(rank, folder, score);
      using _ = onAnyAbort([hungUp], () => commit.fail(`rank ${rank} stopped waiting for it`));
      const checkpoint = await commit.result;
      return rank === this.#settings.ranks[0] ? checkpoint : undefined;
    } catch (error) {
      throw notCommitted(folder, error as Error);
    }
  }

  abandon({ number, reason }: ShardFailure): void {
    if (!this.#failures.has(number)) this.#failures.set(number, reason);
    for (const [each, commit] of this.#sharded) if ((number ?? each) === each) commit.fail(reason);
  }

  /** Resolves when the commits that are under way have ended. */
  async idle(): Promise<void> {
    await this.#turns.run(() => {});
  }

  #beginSharded(number: number): ShardedCommit {
    const commit = new ShardedCommit(number, { ...this.#settings, inTurn: (task) => this.#turns.run(task) });
    this.#sharded.set(number, commit);
    void commit.result
      .catch(({ message: reason }: Error) => {
        if (!this.#failures.has(number)) this.#settings.announceFailure({ number, reason });
        this.abandon({ number, reason });
      })
      .finally(() => this.#sharded.delete(number));
    return commit;
  }
}
