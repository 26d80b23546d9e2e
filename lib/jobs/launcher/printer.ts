import type { StreamName } from "../../protocol/messages.js";

/** An interrupted job no longer waits for its lines to be written. Beyond this many unwritten bytes it drops them. */
const MAX_BACKLOG_BYTES = 8 * 2 ** 20;
const CLEAR_TO_END_OF_LINE = "\x1b[K";

/** Writes the ranks' lines to our own stdout and stderr. */
export class Printer {
  readonly #broken = new Set<StreamName>();
  /** The stream on which the last thing printed was a frame of a progress bar. */
  #barOn?: StreamName;

  /** `text` is from an `output` event. Resolves once it is written, which slows the ranks to the reader's pace. */
  async print(name: StreamName, prefix: string, text: string): Promise<void> {
    const start = Buffer.from(prefix).toString("latin1");
    if (!process[name].isTTY) {
      const lines = text.slice(0, -1).replaceAll("\r", "\n").split("\n");
      return this.#write(name, `${start}${lines.join(`\n${start}`)}\n`);
    }

    // On a terminal a progress bar is redrawn in place, and the next line takes its row.
    let output = "";
    for (const line of text.split(/(?<=[\r\n])/)) {
      output += (this.#barOn ? CLEAR_TO_END_OF_LINE : "") + start + line;
      this.#barOn = line.endsWith("\r") ? name : undefined;
    }
    return this.#write(name, output);
  }

  /** Moves off the row of an unfinished progress bar. */
  finish(): void {
    if (this.#barOn) void this.#write(this.#barOn, "\n");
    this.#barOn = undefined;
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
