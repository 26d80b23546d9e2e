import { readSync } from "node:fs";
import type { Readable } from "node:stream";
import { DrawingBatcher, withoutEscapes } from "./drawing.js";
import { LineSplitter } from "./lines.js";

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
  /** A terminal does not end when the rank does. */
  isTerminal?: boolean;
}

/** While one of the functions is busy, the rank waits. */
export interface OutputSinks {
  log?: { write(chunk: Buffer): Promise<void> | void; close?(): void };
  lines: (text: string) => Promise<void>;
  /** Gets the bytes as they were written. The others then get them without escape codes. */
  drawing?: (text: string) => Promise<void>;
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

/** Reads one of a rank's streams into its sinks. */
export class OutputRelay {
  readonly #source: OutputSource;
  readonly #sinks: OutputSinks;
  readonly #splitter = new LineSplitter();
  readonly #batcher?: DrawingBatcher;
  readonly #ended: Promise<void>;
  #end!: () => void;
  #frameTimer?: NodeJS.Timeout;
  #readAheadBytes = 0;
  #isDetached = false;

  constructor(source: OutputSource, sinks: OutputSinks) {
    const { drawing, log } = sinks;
    this.#source = source;
    this.#sinks = sinks;
    this.#batcher = drawing && new DrawingBatcher((text) => this.#pauseFor(drawing(text)));
    source.stream.on("data", this.#read);
    this.#ended = new Promise<void>((resolve) => source.stream.on("close", (this.#end = resolve))).then(
      () => {
        this.#flush();
        log?.close?.();
      },
    );
  }

  /** Reads what a rank that has exited left in the pipe. */
  async catchUp(): Promise<void> {
    const { stream, isTerminal } = this.#source;
    this.#readAheadBytes = CATCH_UP_BYTES;
    stream.resume();
    if (isTerminal && !this.#isDetached) {
      this.#drain();
      stream.on("data", this.#read);
      return this.#flush();
    }
    let timer;
    // After the timer, one more turn of the event loop: on a busy machine it may fire before the pipe is polled.
    const timeout = new Promise((resolve) => (timer = setTimeout(() => setImmediate(resolve), CATCH_UP_MS)));
    await Promise.race([this.#ended, timeout]);
    clearTimeout(timer);
  }

  /** For a rank that has become idle: takes all that it wrote. Until the next relay comes, the stream is discarded. */
  detach(): void {
    this.#isDetached = true;
    this.#source.stream.off("close", this.#end);
    this.#drain();
    this.#end();
  }

  async close(): Promise<void> {
    await this.catchUp();
    this.#source.stream.destroy();
    await this.#ended;
  }

  readonly #read = (chunk: Buffer): void => {
    const text = chunk.toString("latin1");
    this.#readAheadBytes -= chunk.length;
    if (this.#batcher) this.#batcher.push(text);
    else this.#log(chunk);
    this.#emit(this.#splitter.push(text));
    this.#frameTimer ??= setTimeout(() => {
      this.#frameTimer = undefined;
      this.#emit(this.#splitter.currentFrame());
    }, FRAME_DELAY_MS);
  };

  #drain(): void {
    this.#source.stream.off("data", this.#read);
    drain(this.#source, this.#read);
  }

  #flush(): void {
    clearTimeout(this.#frameTimer);
    this.#frameTimer = undefined;
    this.#batcher?.flush();
    this.#emit(this.#splitter.end());
  }

  #emit(lines: string): void {
    const text = this.#batcher ? withoutEscapes(lines) : lines;
    if (text === "") return;
    if (this.#batcher) this.#log(Buffer.from(text, "latin1"));
    this.#pauseFor(this.#sinks.lines(text));
  }

  #log(chunk: Buffer): void {
    const written = this.#sinks.log?.write(chunk);
    if (written) this.#pauseFor(written);
  }

  #pauseFor(delivered: Promise<void>): void {
    if (this.#readAheadBytes <= 0) this.#source.stream.pause();
    void delivered.then(() => this.#source.stream.resume());
  }
}
