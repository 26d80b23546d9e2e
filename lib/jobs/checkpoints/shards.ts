import { setTimeout as sleep } from "node:timers/promises";
import type { Draft, DraftProgress, ShardFailure } from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";
import type { StoreAccess } from "./access.js";
import { checkIsFolder } from "./files.js";

const NOTICE_AFTER_MS = 60_000;
/** As long as a collective waits by default. */
const WAIT_LIMIT_MS = 30 * 60_000;
const [FIRST_POLL_MS, LAST_POLL_MS] = [2, 250];
const RANKS_IN_MESSAGE = 8;

export interface ShardSettings {
  attempt: string;
  /** The ranks that must each add their files, in the whole job and on this host. The first of all commits. */
  ranks: number[];
  ownRanks: number[];
  store: () => Promise<StoreAccess>;
  /** Runs a task when no other draft of this host is open. */
  inTurn: <Result>(task: () => Promise<Result>) => Promise<Result>;
  notify: (message: string) => void;
}

export const rankEnded = ({ rank }: { rank: number }): ShardFailure => ({
  reason: `rank ${rank} ended without adding its files. Every rank must make the same sharded reports`,
});

function describeRanks(ranks: number[]): string {
  const more = ranks.length - RANKS_IN_MESSAGE;
  const list = ranks.slice(0, RANKS_IN_MESSAGE).join(", ") + (more > 0 ? ` and ${more} more` : "");
  return `${ranks.length === 1 ? "rank" : "ranks"} ${list}`;
}

/**
 * This host's share in one sharded checkpoint. It waits for the host's own ranks, adds their folders to the draft that
 * the first host has made, and waits until that host has seen every share and committed.
 */
export class ShardedCommit {
  /** The checkpoint's path on the host that commits, and undefined on the others. */
  readonly result: Promise<string | undefined>;

  readonly #id: string;
  readonly #settings: ShardSettings;
  readonly #folders = new Map<number, string>();
  readonly #failure = new AbortController();
  #done: DraftProgress["done"] = [];
  #score?: number;
  #allArrived!: () => void;

  /** The ranks' `number`th sharded reports make one checkpoint. */
  constructor(number: number, settings: ShardSettings) {
    this.#id = `s${number}`;
    this.#settings = settings;
    const arrivals = new Promise<void>((resolve) => (this.#allArrived = resolve));
    this.result = this.#waitFor(unlessAborted(arrivals, this.#failure.signal)).then(() =>
      settings.inTurn(() => this.#run()),
    );
  }

  add(rank: number, folder: string, score: number | undefined): void {
    this.#folders.set(rank, folder);
    if (rank === this.#settings.ranks[0]) this.#score = score;
    if (this.#folders.size === this.#settings.ownRanks.length) this.#allArrived();
    checkIsFolder(folder).catch(() => this.fail(`"${folder}" of rank ${rank} is no folder`));
  }

  fail(reason: string): void {
    this.#failure.abort(new Error(reason));
  }

  async #run(): Promise<string | undefined> {
    const { attempt, ranks, ownRanks } = this.#settings;
    const store = await this.#settings.store();
    this.#failure.signal.throwIfAborted();
    if (ownRanks[0] !== ranks[0]) {
      const { draft } = await this.#poll(store, ({ draft }) => draft !== undefined);
      await this.#addFiles(store, draft!);
      await this.#poll(store, ({ isCommitted }) => isCommitted);
      return undefined;
    }
    const draft = await store.createDraft(attempt, this.#id);
    try {
      await this.#addFiles(store, draft);
      await this.#poll(store, () => this.#missingRanks().length === 0);
      return await store.commit(draft, { score: this.#score, announce: ownRanks.length < ranks.length });
    } catch (error) {
      await store.discard(draft).catch(() => {});
      throw error;
    }
  }

  async #addFiles(store: StoreAccess, draft: Draft): Promise<void> {
    const { ownRanks } = this.#settings;
    const { signal } = this.#failure;
    // Ranks that saved into one folder, as torch.distributed.checkpoint does, need it copied only once.
    const byFolder = new Map(ownRanks.toReversed().map((rank) => [this.#folders.get(rank)!, rank]));
    const copies = Array.from(byFolder, ([folder, rank]) =>
      store
        .addFiles(draft, rank, folder, signal)
        .catch(({ message }: Error) =>
          this.fail(`the files of rank ${rank} could not be stored: ${message}`),
        ),
    );
    await Promise.all(copies);
    signal.throwIfAborted();
    await store.markDone(draft, ownRanks[0]!, ownRanks.at(-1)!);
  }

  #poll(store: StoreAccess, isReached: (progress: DraftProgress) => boolean): Promise<DraftProgress> {
    const { signal } = this.#failure;
    const poll = async () => {
      for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, LAST_POLL_MS)) {
        // One more look after a failure: a rank may have ended just because the commit was over.
        const hadFailed = signal.aborted;
        const progress = await store.progress(this.#settings.attempt, this.#id);
        this.#done = progress.done;
        if (progress.isCommitted || (!hadFailed && isReached(progress))) return progress;
        if (hadFailed) throw signal.reason;
        await sleep(pause);
      }
    };
    return this.#waitFor(poll());
  }

  #missingRanks(): number[] {
    const { ranks, ownRanks } = this.#settings;
    const own = ownRanks.filter((rank) => !this.#folders.has(rank));
    if (own.length > 0) return own;
    const isDone = (rank: number) => this.#done.some(([first, last]) => rank >= first && rank <= last);
    return ranks.filter((rank) => !this.#folders.has(rank) && !isDone(rank));
  }

  #waitFor<Value>(others: Promise<Value>): Promise<Value> {
    const { ranks, ownRanks, notify } = this.#settings;
    const missing = () => describeRanks(this.#missingRanks());
    const tell = () => {
      if (ownRanks[0] === ranks[0] || this.#folders.size < ownRanks.length)
        notify(`A sharded checkpoint has waited a minute for ${missing()}. Every rank must report its part.`);
    };
    const timers = [
      setTimeout(tell, NOTICE_AFTER_MS),
      setTimeout(() => this.fail(`it waited 30 minutes for ${missing()}`), WAIT_LIMIT_MS),
    ];
    return others.finally(() => timers.forEach(clearTimeout));
  }
}
