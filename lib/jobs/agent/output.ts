import { readSync } from "node:fs";
import type { Readable } from "node:stream";
import { LineSplitter } from "./lines.js";
import type { LogFile } from "./log-file.js";

const FRAME_DELAY_MS = 100;
/** A dead rank's pipe ends at once, unless a descendant holds it open. Then we wait no longer than this. */
const CATCH_UP_MS = 200;
/** After a rank's exit, this much is read without waiting for the driver. It is more than a pipe holds. */
const CATCH_UP_BYTES = 2 * 2 ** 20;

const PIPE_BYTES = 2 ** 16;

export interface OutputSource {
  stream: Readable;
  /** The descriptor that it reads, if that is a pipe of ours, which never blocks. */
  fd?: number;
}

/** Takes what has been written so far, without waiting for the event loop. */
function drain({ stream, fd }: OutputSource, take: (chunk: Buffer) => void): void {
  // `read()` also emits what it returns.
  stream.on("data", take);
  while (stream.read() !== null);
  stream.off("data", take);
  try {
    for (let total = 0; total < CATCH_UP_BYTES && !stream.destroyed;) {
      const chunk = Buffer.allocUnsafe(PIPE_BYTES);
      const length = readSync(fd!, chunk);
      if (length === 0) return;
      take(chunk.subarray(0, length));
      total += length;
    }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
  }
}

/** Reads one of a rank's streams into its log file and into `deliver`. While `deliver` is busy, the rank waits. */
export class OutputRelay {
  readonly #source: Readable;
  readonly #fd?: number;
  readonly #deliver: (text: string) => Promise<void>;
  readonly #splitter = new LineSplitter();
  readonly #ended: Promise<void>;
  readonly #log?: LogFile;
  #end!: () => void;
  #frameTimer?: NodeJS.Timeout;
  #readAheadBytes = 0;

  constructor(
    { stream, fd }: OutputSource,
    log: LogFile | undefined,
    deliver: (text: string) => Promise<void>,
  ) {
    this.#source = stream;
    this.#fd = fd;
    this.#deliver = deliver;
    this.#log = log;
    stream.on("data", this.#read);
    this.#ended = new Promise<void>((resolve) => stream.on("close", (this.#end = resolve))).then(() => {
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

  /** For a rank that has become idle: takes all that it wrote. Until the next relay comes, the stream is discarded. */
  detach(): void {
    this.#source.off("data", this.#read).off("close", this.#end);
    drain({ stream: this.#source, fd: this.#fd }, this.#read);
    this.#end();
  }

  async close(): Promise<void> {
    await this.catchUp();
    this.#source.destroy();
    await this.#ended;
  }

  readonly #read = (chunk: Buffer): void => {
    this.#readAheadBytes -= chunk.length;
    this.#log?.write(chunk);
    this.#emit(this.#splitter.push(chunk.toString("latin1")));
    this.#frameTimer ??= setTimeout(() => {
      this.#frameTimer = undefined;
      this.#emit(this.#splitter.currentFrame());
    }, FRAME_DELAY_MS);
  };

  #emit(text: string): void {
    if (text === "") return;
    if (this.#readAheadBytes <= 0) this.#source.pause();
    void this.#deliver(text).then(() => this.#source.resume());
  }
}
