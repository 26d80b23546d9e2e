/** A longer line is cut into pieces, so that output with no line breaks cannot fill the memory. */
export const MAX_LINE_BYTES = 2 ** 20;

const isContinuationByte = (text: string, index: number) => (text.charCodeAt(index) & 0xc0) === 0x80;

/**
 * Cuts a stream into whole lines. Text here is latin1, one character for each byte, so any bytes pass unharmed.
 * What comes out is lines that end in "\n", and frames of a progress bar, which end in "\r".
 */
export class LineSplitter {
  #pending = "";
  #inBar = false;
  #shownEarly?: string;

  /** The lines that `chunk` completes. */
  push(chunk: string): string {
    const text = this.#pending + chunk;
    // A "\r" at the very end may yet turn out to be half of "\r\n".
    const end = Math.max(text.lastIndexOf("\n"), text.slice(0, -1).lastIndexOf("\r")) + 1;
    this.#pending = text.slice(end);
    return this.#tidy(text.slice(0, end)) + this.#cutLongLine();
  }

  /** The frame that a progress bar is showing, if it is new. Bars end a frame only when they draw the next one. */
  currentFrame(): string {
    const frame = this.#pending.endsWith("\r") ? this.#pending : this.#inBar ? `${this.#pending}\r` : "\r";
    if (frame === "\r" || frame === this.#shownEarly) return "";
    this.#shownEarly = frame;
    return frame;
  }

  /** The last line, if it lacks a line break. */
  end(): string {
    const line = this.#pending.replace(/\r$/, "");
    this.#pending = "";
    return line && `${line}\n`;
  }

  #tidy(lines: string): string {
    if (lines === "") return "";
    this.#inBar = lines.endsWith("\r");
    if (lines.includes("\r")) lines = lines.replaceAll(/\r+/g, "\r").replaceAll(/\r(?=\n)|(?<=^|\n)\r/g, "");
    const shown = this.#shownEarly;
    this.#shownEarly = undefined;
    return shown && lines.startsWith(shown) ? lines.slice(shown.length) : lines;
  }

  #cutLongLine(): string {
    let pieces = "";
    while (this.#pending.length > MAX_LINE_BYTES) {
      let end = MAX_LINE_BYTES;
      while (end > MAX_LINE_BYTES - 3 && isContinuationByte(this.#pending, end)) end--;
      pieces += `${this.#pending.slice(0, end)}\n`;
      this.#pending = this.#pending.slice(end);
    }
    return pieces;
  }
}
