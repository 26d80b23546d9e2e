import { Console } from "node:console";
import type { StreamName } from "../../protocol/messages.js";

const REDRAW_MS = 100;
const [WRAP_OFF, WRAP_ON] = ["\x1b[?7l", "\x1b[?7h"];

/** Prints lines, and on a terminal keeps a table up to date below them. */
export class Screen {
  /** Unlike a bare stream, a console outlives a reader that has gone, as after `| head`. */
  readonly #console = new Console(process.stdout, process.stderr);
  #renderTable?: (maxLines: number) => string[];
  #height = 0;
  #timer?: NodeJS.Timeout;

  constructor(renderTable?: (maxLines: number) => string[]) {
    if (process.stderr.isTTY && process.env.TERM !== "dumb") this.#renderTable = renderTable;
  }

  get isLive(): boolean {
    return this.#renderTable !== undefined;
  }

  print(stream: StreamName, line: string): void {
    this.#erase();
    this.#console[stream === "stdout" ? "log" : "error"]("%s", line);
    this.invalidate();
  }

  invalidate(): void {
    if (this.isLive) this.#timer ??= setTimeout(() => this.#draw(), REDRAW_MS).unref();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#erase();
    this.#renderTable = undefined;
  }

  #draw(): void {
    const lines = this.#renderTable!((process.stderr.rows || 24) - 1);
    this.#timer = undefined;
    this.#erase();
    // With wrapping off, each line takes one row however wide it is, so we know how many to erase.
    this.#console.error("%s", WRAP_OFF + lines.join("\n") + WRAP_ON);
    this.#height = lines.length;
  }

  #erase(): void {
    if (this.#height > 0) process.stderr.write(`\x1b[${this.#height}F\x1b[J`);
    this.#height = 0;
  }
}
