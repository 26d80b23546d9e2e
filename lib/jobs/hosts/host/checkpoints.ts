import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { checkIsFolder, notCommitted } from "../../checkpoints/store.js";
import type { RankReply, RankRequest } from "../../../protocol/rank.js";
import type { Link } from "../../link/link.js";
import { request } from "../requests.js";
import { listFiles, receiveFiles, sendFiles } from "../../link/transfer/index.js";

/** A rank may still be reading the copy before the latest. */
const COPIES_KEPT = 2;

/** A cluster's checkpoints are kept by the driver, so they outlast any host. A host fetches one when a rank asks. */
export class DriverCheckpoints {
  readonly #link: Link;
  readonly #workspace: string;
  readonly #copies: { original: string; copy: string }[] = [];
  #fetches: Promise<unknown> = Promise.resolve();

  constructor(link: Link, workspace: string) {
    this.#link = link;
    this.#workspace = workspace;
  }

  async answer(asked: RankRequest, hungUp: AbortSignal): Promise<RankReply> {
    if (asked.type === "report") return { checkpoint: await this.#commit(asked.checkpoint!, hungUp) };
    const fetched = this.#fetches.then(() => this.#fetchLatest());
    this.#fetches = fetched.catch(() => {});
    return { checkpoint: await fetched };
  }

  async #commit(source: string, signal: AbortSignal): Promise<string> {
    try {
      await checkIsFolder(source);
      const entries = await listFiles(source);
      return await request(this.#link, "commit", {}, async (exchange) => {
        await sendFiles(exchange.files, entries, { signal });
        return (await exchange.answer()).path;
      });
    } catch (error) {
      throw notCommitted(source, error as Error);
    }
  }

  #fetchLatest(): Promise<string | undefined> {
    const last = this.#copies.at(-1);
    return request(this.#link, "latest", { has: last?.original }, async (exchange) => {
      const { path: original } = await exchange.answer();
      if (original === undefined) return undefined;
      if (original === last?.original) return last.copy;
      const copy = await mkdtemp(join(this.#workspace, "checkpoint-"));
      await receiveFiles(exchange.files, copy);
      this.#copies.push({ original, copy });
      if (this.#copies.length > COPIES_KEPT)
        await rm(this.#copies.shift()!.copy, { recursive: true, force: true });
      return copy;
    });
  }
}
