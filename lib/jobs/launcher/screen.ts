/**
 * Shares one terminal among ranks that each think it is theirs. Text here is latin1, one character for each byte.
 *
 * A source's unfinished row, such as a progress bar or half a line, stays at the bottom. When another source writes, that
 * row is erased first, and drawn again afterwards. One source alone gets its bytes through unchanged.
 */
/* oxlint-disable no-control-regex */
import { stripVTControlCharacters } from "node:util";
import stringWidth from "string-width";
import type { TerminalSize } from "../../protocol/messages.js";

const VERTICAL_MOVE = /(\n|\x1b\[\d*[ABEF])/;
/** All before the last return to the first column that has something written after it. */
const OVERWRITTEN = /^.*(?=(?:\r|\x1b\[[01]?G)[^\r])/s;
const COLOURS = /\x1b\[[\d;]*m/g;
const ERASE_TO_END_OF_SCREEN = "\r\x1b[0m\x1b[J";
/** More than any screen holds. */
const MAX_ROW_BYTES = 2 ** 16;
const MAX_ROWS = 500;

const decode = (text: string) => Buffer.from(text, "latin1").toString();

/** What one source has drawn since another last wrote. */
class Drawing {
  /** The row that the cursor is on. */
  row = "";
  rowsBelow = 0;
  #above: string[] = [];
  #wasInterrupted = false;

  get isUnfinished(): boolean {
    return stripVTControlCharacters(decode(this.row)).trim() !== "";
  }

  /** Gives `text` back, but with no move up onto another source's lines. */
  add(text: string): string {
    const pieces = text.split(VERTICAL_MOVE).map((piece, index) => {
      if (index % 2 === 1) return this.#move(piece);
      this.row += piece;
      return piece;
    });
    this.row = this.row.replace(OVERWRITTEN, "").slice(0, MAX_ROW_BYTES);
    this.#above = this.#above.slice(-MAX_ROWS);
    return pieces.join("");
  }

  /** Gives what takes its unfinished rows off the screen. */
  interrupt({ rows, columns }: TerminalSize): string {
    const isDrawn = this.row !== "" || this.rowsBelow > 0;
    [this.#above, this.rowsBelow, this.#wasInterrupted] = [[], 0, true];
    if (!isDrawn) return "";
    const text = decode(this.row).replaceAll(COLOURS, "");
    // Where the row also moves the cursor, its width is unknown, and erasing too much would lose a line.
    const width = /[\b\x1b]|\r./.test(text.slice(1)) ? 0 : stringWidth(text);
    const wraps = columns > 0 ? Math.ceil(width / columns) - 1 : 0;
    if (wraps < Math.max(rows, 1) && this.row.length < MAX_ROW_BYTES)
      return (wraps > 0 ? `\x1b[${wraps}A` : "") + ERASE_TO_END_OF_SCREEN;
    this.row = "";
    return "\n";
  }

  #move(code: string): string {
    const count = Math.min(Number(code.slice(2, -1)) || 1, MAX_ROWS);
    if (!/[AF]$/.test(code)) {
      this.#above.push(this.row, ...Array<string>(count - 1).fill(""));
      this.row = "";
      this.rowsBelow = Math.max(0, this.rowsBelow - count);
      return code;
    }
    const own = Math.min(count, this.#above.length);
    if (own > 0) this.row = this.#above.splice(-own)[0]!;
    this.rowsBelow += own;
    if (own === count || !this.#wasInterrupted) return code;
    return (own > 0 ? `\x1b[${own}A` : "") + (code.endsWith("F") ? "\r" : "");
  }
}

/** Each method gives the bytes to write to the terminal. */
export class Screen {
  readonly #size: () => TerminalSize;
  /** The one that wrote last comes last. */
  readonly #drawings = new Map<string, Drawing>();
  #shown?: Drawing;

  constructor(size: () => TerminalSize) {
    this.#size = size;
  }

  /** After a prompt the terminal itself echoes the answer, so we no longer know the row, and leave it alone. */
  write(source: string, text: string, isPrompt = false): string {
    const drawing = this.#drawings.get(source) ?? new Drawing();
    this.#drawings.delete(source);
    const bytes = this.#show(drawing) + drawing.add(text);
    if (isPrompt) drawing.row = "";
    const isBusy = isPrompt || drawing.isUnfinished || drawing.rowsBelow > 0;
    const waiting = isBusy ? undefined : [...this.#drawings.values()].findLast((each) => each.isUnfinished);
    this.#drawings.set(source, drawing);
    return bytes + (waiting ? this.#show(waiting) : "");
  }

  /** Keeps a source's unfinished row as a line. */
  end(source: string): string {
    const bytes = this.#drawings.get(source)?.isUnfinished ? this.write(source, "\n") : "";
    this.#drawings.delete(source);
    return bytes;
  }

  #show(drawing: Drawing): string {
    const last = this.#shown;
    this.#shown = drawing;
    return last === drawing ? "" : (last?.interrupt(this.#size()) ?? "") + drawing.row;
  }
}
