import { randomUUID } from "node:crypto";
import { addon } from "../../../addon/addon.js";
import { pack } from "../../../payload/pack.js";
import { findProjectRoot } from "../../../payload/project.js";
import { warnOnce } from "../../../support/validation/warnings.js";
import { sharingTensors } from "../../travel.js";
import { groupsOf, isIndexed } from "../batches.js";
import type { Epoch } from "../epoch.js";
import { prefetch, type Step } from "../prefetch.js";
import type { Program } from "./messages.js";
import { WorkerThread } from "./thread.js";

/** A loader's workers. They take turns, so the order of batches never depends on which is quickest. */
export class WorkerPool {
  /** The data set's tensors are shared under this name. */
  readonly #name = randomUUID();
  readonly #threads: WorkerThread[];

  constructor(program: Program, numWorkers: number) {
    const projectRoot = findProjectRoot();
    const workerData = { numWorkers, projectRoot, program: this.#pack(program, projectRoot) };
    this.#threads = Array.from({ length: numWorkers }, (_, id) => new WorkerThread({ ...workerData, id }));
  }

  run(epoch: Epoch): AsyncGenerator<unknown, void> {
    for (const thread of this.#threads) thread.startEpoch(epoch.seed);
    return isIndexed(epoch.source.dataset) ? this.#indexed(epoch) : this.#streamed(epoch);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#threads.map((thread) => thread.stop()));
    addon.unshareTensors(this.#name);
  }

  #pack(program: Program, projectRoot: string): Uint8Array {
    try {
      return Buffer.concat(sharingTensors(this.#name, () => pack({ ...program }, { projectRoot })).chunks);
    } catch (error) {
      addon.unshareTensors(this.#name);
      const why = "With numWorkers, each worker gets a copy of the data set, as a rank does of its callable.";
      if (error instanceof TypeError) throw new TypeError(`${why} ${error.message}`, { cause: error });
      throw error;
    }
  }

  async *#indexed({ source, sampler, ahead }: Epoch): AsyncGenerator<unknown, void> {
    const groups = groupsOf(sampler, source);
    let number = 0;
    try {
      yield* prefetch(async (): Promise<Step> => {
        const group = groups.next();
        if (group.done) return group;
        return this.#threads[number % this.#threads.length]!.load(number++, group.value);
      }, ahead);
    } finally {
      groups.return!();
    }
  }

  async *#streamed({ ahead }: Epoch): AsyncGenerator<unknown, void> {
    const threads = this.#threads;
    // Every worker must start at once, and not only when its first turn comes.
    const turns = threads.map((thread) => {
      const batches = prefetch(() => thread.load(0), ahead / threads.length - 1);
      return { batches, next: quietly(batches.next()) };
    });
    for (let turn; (turn = turns.shift());) {
      const { done, value } = await turn.next;
      if (done) continue;
      turns.push({ batches: turn.batches, next: quietly(turn.batches.next()) });
      if (threads.filter((thread) => thread.ignoredWorkerInfo).length > 1) warnOfDuplicates();
      yield value;
    }
  }
}

/** Its failure is thrown when its turn comes. */
function quietly<Value>(promise: Promise<Value>): Promise<Value> {
  promise.catch(() => {});
  return promise;
}

function warnOfDuplicates(): void {
  warnOnce(
    "Each worker goes through the whole of an iterable data set, and this one does not call data.getWorkerInfo() " +
      "to take a share. Unless its samples are random, each comes once for each worker.",
  );
}
