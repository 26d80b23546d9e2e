import { randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  statSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { removeFolderOrWarn } from "../support/system/folders.js";

const PREFIX = ".torch-distributor-partial-";

/** A hidden folder that becomes `target` once it is whole, so that `target` is never half written. */
export class Draft {
  readonly target: string;
  readonly path: string;
  /** The outermost of the folders that had to be made for it. */
  readonly #firstMade: string;

  /** `target` must be absent or empty, unless the caller `replaces` it, with `replace()`. */
  constructor(target: string, { replaces = false } = {}) {
    this.target = resolve(target);
    const existing = replaces ? undefined : statSync(this.target, { throwIfNoEntry: false });
    if (existing && !(existing.isDirectory() && readdirSync(this.target).every(Draft.isOne)))
      throw new Error(
        `${this.target} is there already, and is no empty folder. Choose another, or remove it.`,
      );
    // A folder that exists may be a mount point or a shell's working directory, so it is filled and not replaced.
    this.path = join(existing ? this.target : dirname(this.target), PREFIX + randomBytes(4).toString("hex"));
    this.#firstMade = mkdirSync(this.path, { recursive: true })!;
  }

  /** A process that was killed may have left one. */
  static isOne = (name: string): boolean => name.startsWith(PREFIX);

  /** If this fails, the draft stays, and the error says where. */
  publish(): void {
    this.#move(() => {
      if (dirname(this.path) !== this.target) return renameSync(this.path, this.target);
      if (!readdirSync(this.target).every(Draft.isOne)) throw new Error("something else has written to it");
      for (const name of readdirSync(this.path)) renameSync(join(this.path, name), join(this.target, name));
      rmdirSync(this.path);
    });
  }

  /**
   * Takes the place and the mode of what is at `target`. That is moved aside whole and removed last, so that neither a
   * failure nor a second writer leaves a part of it there.
   */
  async replace(): Promise<void> {
    const old = statSync(this.target, { throwIfNoEntry: false });
    const aside = `${this.path}-old`;
    if (old?.isDirectory()) chmodSync(this.path, old.mode);
    const wasThere = lstatSync(this.target, { throwIfNoEntry: false });
    if (wasThere) this.#move(() => renameSync(this.target, aside));
    try {
      this.publish();
    } catch (error) {
      // If another writer has got in between, its output stays. Otherwise the old one goes back.
      if (existsSync(this.target)) await removeFolderOrWarn(aside);
      else if (wasThere) renameSync(aside, this.target);
      throw error;
    }
    await removeFolderOrWarn(aside);
  }

  #move(move: () => void): void {
    try {
      move();
    } catch (cause) {
      const { message } = cause as Error;
      throw new Error(`The output is in ${this.path}, and cannot go to ${this.target}: ${message}`, {
        cause,
      });
    }
  }

  async discard(): Promise<void> {
    await rm(this.path, { recursive: true, force: true, maxRetries: 3 });
    try {
      for (let folder = this.path; folder !== this.#firstMade;) rmdirSync((folder = dirname(folder)));
    } catch {
      // Someone else has put it to use.
    }
  }
}
