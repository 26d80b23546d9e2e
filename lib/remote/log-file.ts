import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Both of a command's streams, in the order in which their lines arrive. Written here, it outlasts the server. */
export class LogFile {
  readonly path: string;
  #fd?: number;

  constructor(path: string) {
    mkdirSync(dirname(path), { recursive: true });
    this.path = path;
    this.#fd = openSync(path, "w");
  }

  /** A full disk costs the log, but not the command. */
  add(line: string): void {
    try {
      if (this.#fd !== undefined) writeFileSync(this.#fd, `${line}\n`);
    } catch (error) {
      this.close();
      process.emitWarning(`The log ${this.path} stops here: ${(error as Error).message}`);
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
