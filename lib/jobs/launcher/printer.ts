import type { StreamName } from "../../protocol/messages.js";
import type { Screen } from "./screen.js";
import { screenOf } from "./terminal.js";

/** An interrupted job no longer waits for its lines to be written. Beyond this many unwritten bytes it drops them. */
const MAX_BACKLOG_BYTES = 8 * 2 ** 20;
const CLEAR_TO_END_OF_LINE = "\x1b[K";
// oxlint-disable-next-line no-control-regex
const CURSOR_UP = /\x1b\[\d*[AF]/g;

/** One stream of a rank, or without a rank, our own notices. */
export interface Writer {
  rank?: number;
  stream: StreamName;
}

let numPrinters = 0;

/** Writes one job's output to our own stdout and stderr. Each method resolves once its text is written. */
export class Printer {
  readonly #id = numPrinters++;
  readonly #broken = new Set<StreamName>();
  /** Those that have written to a terminal, by their names there. */
  readonly #writers = new Map<string, Writer>();
  /** The names of those whose last line was a frame of a progress bar. */
  readonly #inBar = new Set<string>();

  /** `text` is from an `output` event. */
  print(writer: Writer, prefix: string, text: string): Promise<void> {
    const start = Buffer.from(prefix).toString("latin1");
    if (!process[writer.stream].isTTY) {
      const lines = text.slice(0, -1).replaceAll("\r", "\n").split("\n");
      return this.#write(writer.stream, `${start}${lines.join(`\n${start}`)}\n`);
    }

    // A bar is redrawn in place. A nested one has made lines of its own, so moving up would erase others.
    const name = this.#nameOf(writer);
    let output = "";
    for (const line of text.replaceAll(CURSOR_UP, "").split(/(?<=[\r\n])/)) {
      output += (this.#inBar.delete(name) ? CLEAR_TO_END_OF_LINE : "") + start + line;
      if (line.endsWith("\r")) this.#inBar.add(name);
    }
    return this.draw(writer, output);
  }

  /** `text` is from a `draw` event. */
  draw({ rank, stream }: Writer, text: string, isPrompt?: boolean): Promise<void> {
    const name = this.#nameOf({ rank, stream });
    this.#writers.set(name, { rank, stream });
    return this.#onScreen(stream, (screen) => screen.write(name, text, isPrompt));
  }

  /** Moves off the unfinished rows of a rank, or of all. */
  async finish(rank?: number): Promise<void> {
    for (const [name, writer] of this.#writers) {
      if (rank !== undefined && writer.rank !== rank) continue;
      this.#writers.delete(name);
      this.#inBar.delete(name);
      await this.#onScreen(writer.stream, (screen) => screen.end(name));
    }
  }

  #nameOf({ rank, stream }: Writer): string {
    return `${this.#id} ${rank} ${stream}`;
  }

  async #onScreen(stream: StreamName, change: (screen: Screen) => string): Promise<void> {
    await this.#write(stream, change(await screenOf(stream)));
  }

  #write(name: StreamName, bytes: string): Promise<void> {
    const stream = process[name];
    if (this.#broken.has(name) || stream.writableLength > MAX_BACKLOG_BYTES) return Promise.resolve();
    return new Promise((resolve) => {
      stream.write(Buffer.from(bytes, "latin1"), (error) => {
        if (error) this.#giveUp(name, error);
        resolve();
      });
    });
  }

  /** Losing the logs, as after `| head`, is no reason to lose the training. */
  #giveUp(name: StreamName, error: Error): void {
    // The stream is about to emit the same error, which would otherwise end the process.
    if (process[name].listenerCount("error") === 0) process[name].once("error", () => {});
    if (this.#broken.has(name)) return;
    this.#broken.add(name);
    void this.#write("stderr", `torch-distributor: logs can no longer go to ${name} (${error.message}).\n`);
  }
}
