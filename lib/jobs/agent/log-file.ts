import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { constants } from "node:os";

/** Called when a log file, or its folder, can take no more. That costs the log, but not the training. */
export type OnLogError = (path: string, error: Error) => void;

/** A log folder that is wrong, such as a read-only one, fails the job at its start. One that is full does not. */
function unlessDiskFull<Value>(path: string, onError: OnLogError, create: () => Value): Value | undefined {
  try {
    return create();
  } catch (error) {
    const { code, errno } = error as NodeJS.ErrnoException;
    // Node has no name for EDQUOT.
    if (code !== "ENOSPC" && errno !== -constants.errno.EDQUOT) throw error;
    onError(path, error as Error);
    return undefined;
  }
}

/** To be said once, since a full disk fails every rank's files. */
export const incompleteLogs = (path: string, { message }: Error): string =>
  `The job goes on, but its log files are incomplete: ${path} could not be written (${message}).`;

/** Returns whether the folder is there. */
export function makeLogFolder(path: string, onError: OnLogError): boolean {
  return unlessDiskFull(path, onError, () => mkdirSync(path, { recursive: true }) ?? path) !== undefined;
}

/** The file that keeps one of a rank's streams. */
export class LogFile {
  readonly #path: string;
  readonly #onError: OnLogError;
  #fd?: number;

  constructor(path: string, onError: OnLogError) {
    this.#path = path;
    this.#onError = onError;
    this.#fd = unlessDiskFull(path, onError, () => openSync(path, "a"));
  }

  write(chunk: Buffer): void {
    try {
      if (this.#fd !== undefined) writeFileSync(this.#fd, chunk);
    } catch (error) {
      this.#onError(this.#path, error as Error);
      this.close();
    }
  }

  close(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    try {
      if (fd !== undefined) closeSync(fd);
    } catch (error) {
      // NFS reports a failed write only here.
      this.#onError(this.#path, error as Error);
    }
  }
}
