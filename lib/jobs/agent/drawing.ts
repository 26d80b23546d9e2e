/** Output that is bound for a terminal. Text here is latin1, one character for each byte. */
import { stripVTControlCharacters } from "node:util";
import { MAX_LINE_BYTES } from "./lines.js";

/** A bar is drawn in several writes, and another rank's must not come between them. */
const GATHER_MS = 10;
const MAX_BATCH_BYTES = 2 ** 16;
/** Plain text that is longer than this is no prompt, so it may wait for its line break. */
const MAX_PROMPT_BYTES = 1024;

const isPlain = (text: string) => !text.includes("\r") && !text.includes("\x1b");

/** Without colours and cursor movements, for events, errors and log files. */
export function withoutEscapes(text: string): string {
  if (!text.includes("\x1b")) return text;
  return Buffer.from(stripVTControlCharacters(Buffer.from(text, "latin1").toString())).toString("latin1");
}

/** Gathers a rank's writes into batches. Whole lines go at once, and an unfinished row after a moment. */
export class DrawingBatcher {
  readonly #send: (text: string) => void;
  #pending = "";
  #timer?: NodeJS.Timeout;

  constructor(send: (text: string) => void) {
    this.#send = send;
  }

  push(chunk: string): void {
    const text = (this.#pending += chunk);
    // A line break alone is how tqdm moves down to a nested bar.
    const isLines = text.length > 1 && text.endsWith("\n") && !text.includes("\r");
    if (isLines || text.length > MAX_BATCH_BYTES) this.#sendAllButLongLine();
    else this.#timer ??= setTimeout(() => this.#sendAllButLongLine(), GATHER_MS);
  }

  flush(): void {
    this.#sendUpTo(this.#pending.length);
  }

  #sendAllButLongLine(): void {
    const lineStart = this.#pending.lastIndexOf("\n") + 1;
    const line = this.#pending.slice(lineStart);
    const waits = line.length > MAX_PROMPT_BYTES && line.length < MAX_LINE_BYTES && isPlain(line);
    this.#sendUpTo(waits ? lineStart : this.#pending.length);
  }

  #sendUpTo(end: number): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (end > 0) this.#send(this.#pending.slice(0, end));
    this.#pending = this.#pending.slice(end);
  }
}
