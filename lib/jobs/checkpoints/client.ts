import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { CheckpointRequest } from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";
import { checkIsFolder } from "./files.js";
import { SerialQueue } from "./serial.js";
import { type Checkpoints, notCommitted } from "./store.js";

/** A rank may still be reading the copy before the latest. */
const COPIES_KEPT = 2;

/** Sends a request to the driver, and resolves to the checkpoint that its reply names. */
type AskDriver = (request: CheckpointRequest) => Promise<string | undefined>;

/** The agent's side, on a cluster. There the driver has the store, so that checkpoints outlast any host. */
export class CheckpointClient implements Checkpoints {
  readonly #ask: AskDriver;
  readonly #workspace: string;
  readonly #commits = new SerialQueue();
  readonly #fetches = new SerialQueue();
  readonly #copies: { original: string; copy: string }[] = [];
  #numFetches = 0;

  constructor(ask: AskDriver, workspace: string) {
    this.#ask = ask;
    this.#workspace = workspace;
  }

  latest(): Promise<string | undefined> {
    return this.#fetches.run(() => this.#fetchLatest());
  }

  commit(source: string, signal: AbortSignal): Promise<string> {
    return this.#commits.run(async () => {
      try {
        await checkIsFolder(source);
        await unlessAborted(this.#ask({ type: "draft", folder: source }), signal);
        return (await this.#ask({ type: "commit" }))!;
      } catch (error) {
        throw notCommitted(source, error as Error);
      }
    });
  }

  async #fetchLatest(): Promise<string | undefined> {
    const last = this.#copies.at(-1);
    const into = `checkpoint-${this.#numFetches++}`;
    const copy = join(this.#workspace, into);
    const original = await this.#ask({ type: "latest", has: last?.original, into }).catch(
      async (error: Error) => {
        await rm(copy, { recursive: true, force: true });
        throw new Error(`The latest checkpoint could not be fetched from the driver: ${error.message}`);
      },
    );
    if (original === undefined) return undefined;
    if (original === last?.original) return last.copy;
    this.#copies.push({ original, copy });
    if (this.#copies.length > COPIES_KEPT)
      await rm(this.#copies.shift()!.copy, { recursive: true, force: true });
    return copy;
  }
}
