import { join } from "node:path";
import { removeFolder } from "../../support/system/folders.js";
import type { StoreAccess } from "./access.js";
import { SerialQueue } from "./serial.js";

/** A rank may still be reading the copy before the latest. */
const COPIES_KEPT = 2;

/** Gives checkpoints as local folders. One that has to be fetched is fetched once, whoever asks for it. */
export class LocalCopies {
  readonly #parent: () => string;
  readonly #fetches = new SerialQueue();
  readonly #copies: { name: string; folder: string }[] = [];
  #numFetches = 0;

  constructor(parent: () => string) {
    this.#parent = parent;
  }

  open(store: Pick<StoreAccess, "open">, name: string): Promise<string> {
    return this.#fetches.run(async () => {
      const known = this.#copies.find((copy) => copy.name === name);
      if (known) return known.folder;
      const spare = join(this.#parent(), `checkpoint-${this.#numFetches++}`);
      const folder = await store.open(name, spare).catch(async ({ message }: Error) => {
        await removeFolder(spare);
        throw new Error(`The latest checkpoint could not be fetched: ${message}`);
      });
      if (folder === spare) this.#copies.push({ name, folder });
      if (this.#copies.length > COPIES_KEPT) await removeFolder(this.#copies.shift()!.folder);
      return folder;
    });
  }
}
