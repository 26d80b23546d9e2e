import type { Readable } from "node:stream";
import { LineSplitter } from "./lines.js";
import type { LogFile } from "./log-file.js";

const FRAME_DELAY_MS = 100;
/** A dead rank's pipe ends at once, unless a descendant holds it open. Then we wait no longer than this. */
const CATCH_UP_MS = 200;
/** After a rank's exit, this much is read without waiting for the driver. It is more than a pipe holds. */
const CATCH_UP_BYTES = 2 * 2 ** 20;

/** Reads one of a rank's streams into its log file and into `deliver`. While `deliver` is busy, the rank waits. */
export class OutputRelay {
  readonly #source: Readable;
  readonly #deliver: (text: string) => Promise<void>;
  readonly #splitter = new LineSplitter();
  readonly #ended: Promise<void>;
  readonly #log?: LogFile;
  #frameTimer?: NodeJS.Timeout;
  #readAheadBytes = 0;

  constructor(source: Readable, log: LogFile | undefined, deliver: (text: string) => Promise<void>) {
    this.#source = source;
    this.#deliver = deliver;
    this.#log = log;
    source.on("data", (chunk: Buffer) => this.#read(chunk)).on("error", () => {});
    this.#ended = new Promise<void>((resolve) => source.on("close", resolve)).then(() => {
      clearTimeout(this.#frameTimer);
      this.#log?.close();
      this.#emit(this.#splitter.end());
    });
  }

  /** Reads what a rank that has exited left in the pipe. */
  async catchUp(): Promise<void> {
    this.#readAheadBytes = CATCH_UP_BYTES;
    this.#source.resume();
    let timer;
    // After the timer, one more turn of the event loop: on a busy machine it may fire before the pipe is polled.
    const timeout = new Promise((resolve) => (timer = setTimeout(() => setImmediate(resolve), CATCH_UP_MS)));
    await Promise.race([this.#ended, timeout]);
    clearTimeout(timer);
  }

  async close(): Promise<void> {
    await this.catchUp();
    this.#source.destroy();
    await this.#ended;
  }

  #read(chunk: Buffer): void {
    this.#readAheadBytes -= chunk.length;
    this.#log?.write(chunk);
    this.#emit(this.#splitter.push(chunk.toString("latin1")));
    this.#frameTimer ??= setTimeout(() => {
      this.#frameTimer = undefined;
      this.#emit(this.#splitter.currentFrame());
    }, FRAME_DELAY_MS);
  }

  #emit(text: string): void {
    if (text === "") return;
    if (this.#readAheadBytes <= 0) this.#source.pause();
    void this.#deliver(text).then(() => this.#source.resume());
  }
}
