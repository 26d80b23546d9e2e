import { setTimeout as sleep } from "node:timers/promises";
import type { Holder, LockOptions } from "../../support/records/lock.js";
import type { Storage } from "./storage.js";

const RETRY_MS = 100;
/** Two jobs that start together can each find the other's claim. They try again, at random moments. */
const TRIES = 4;

export interface WaitOptions {
  signal?: AbortSignal;
  /** Tells the user why there is a wait. */
  notify?: (message: string) => void;
}

export class StorageInUseError extends Error {}

/** Keeps a second job from writing to a storage folder, where the two would mix and tear their checkpoints. */
export class StorageLock {
  readonly #storage: Storage;
  readonly #options: LockOptions;
  #held?: AsyncDisposable;

  constructor(storage: Storage, options: LockOptions) {
    this.#storage = storage;
    this.#options = options;
  }

  /** Rejects if a running job has the folder. Waits for one that was killed, and for one that may have been. */
  async acquire({ signal, notify }: WaitOptions = {}): Promise<void> {
    let firstSeen: Holder | undefined;
    let sightings = 0;
    let notified = false;
    while (!this.#held) {
      signal?.throwIfAborted();
      const { lock, holder } = await this.#storage.tryLock(this.#options);
      if (lock) return void (this.#held = lock);
      if (firstSeen?.claim !== holder.claim) firstSeen = holder;

      const isRunning = holder.isLocal ? !holder.isEnding : holder.touchedAt !== firstSeen.touchedAt;
      if (isRunning && ++sightings === TRIES) throw this.#refusal(holder);
      if (!isRunning && !notified) {
        notified = true;
        notify?.(this.#reasonToWait(holder));
      }
      await sleep(Math.random() * RETRY_MS);
    }
  }

  async release(): Promise<void> {
    await this.#held?.[Symbol.asyncDispose]();
    this.#held = undefined;
  }

  #refusal({ isLocal, pid }: Holder): Error {
    return new StorageInUseError(
      `Another job is writing to ${this.#storage.location}, ${isLocal ? `in process ${pid}` : "on another host"}. ` +
        "Wait for it, or give this job a storage path of its own.",
    );
  }

  #reasonToWait({ isLocal }: Holder): string {
    return isLocal
      ? `Waiting for the ranks of a killed job to end, as they may still save to ${this.#storage.location}.`
      : `A job on another host was writing to ${this.#storage.location}. Waiting up to a minute to learn whether it still runs.`;
  }
}
