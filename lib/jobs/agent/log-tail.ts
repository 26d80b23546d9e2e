import type { StreamName } from "../../protocol/messages.js";

const MAX_LINES = 100;
const MAX_LINE_BYTES = 4000;

/** A rank's last lines. A progress bar counts as one line, however often it is redrawn. */
export class LogTail {
  #entries: { stream: StreamName; line: string }[] = [];

  /** `text` is what a `LineSplitter` gave. */
  add(stream: StreamName, text: string): void {
    const lines = text.split("\n");
    const frames = lines.pop()!;
    if (frames) lines.push(frames.slice(0, -1));

    const last = this.#entries.findLastIndex((entry) => entry.stream === stream);
    if (this.#entries[last]?.line.endsWith("\r")) this.#entries.splice(last, 1);
    for (const line of lines.slice(-MAX_LINES)) {
      this.#entries.push({ stream, line: line.slice(line.lastIndexOf("\r") + 1).slice(0, MAX_LINE_BYTES) });
    }
    if (frames) this.#entries.at(-1)!.line += "\r";

    // Each stream keeps its own share: the two are read in no fixed order, and a traceback must survive a busy stdout.
    const own = this.#entries.filter((entry) => entry.stream === stream);
    const dropped = new Set(own.slice(0, -MAX_LINES));
    if (dropped.size > 0) this.#entries = this.#entries.filter((entry) => !dropped.has(entry));
  }

  lines(stream?: StreamName): string[] {
    return this.#entries
      .filter((entry) => stream === undefined || entry.stream === stream)
      .slice(-MAX_LINES)
      .map(({ line }) => Buffer.from(line.replace(/\r$/, ""), "latin1").toString());
  }
}
