import { stringifyJson } from "../../support/records/json.js";
import { ownRequire } from "../../support/system/package.js";
import type { Table } from "./overview.js";

const MAX_CELL_WIDTH = 40;

let measure: typeof import("string-width").default | undefined;

/** In columns of a terminal, where 漢 takes two. Loaded at the first use, since a trial's ranks import this file too. */
function widthOf(text: string): number {
  measure ??= (ownRequire("string-width") as typeof import("string-width")).default;
  return measure(text);
}

/** A value in short, for people. */
export function formatValue(value: unknown): string {
  if (value === undefined) return "";
  if (typeof value === "string") return value;
  if (typeof value !== "number" || !Number.isFinite(value) || Number.isSafeInteger(value))
    return stringifyJson(value);
  const rounded = Number(value.toPrecision(5));
  return Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9 ? rounded.toExponential() : String(rounded);
}

/** Spells out control characters, so that users' text cannot break a line or steer the terminal. */
export function printable(text: string): string {
  return text.replaceAll(/\p{Cc}/gu, (character) =>
    character === "\n" ? "\\n" : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

/** Cuts between whole characters, to at most `width` columns. */
export function clip(text: string, width: number): string {
  // No character is wider than two columns for each of its code units.
  if (text.length <= width / 2) return text;
  let [used, end] = [0, 0];
  for (const { segment, index } of new Intl.Segmenter().segment(text)) {
    if (used < width) end = index;
    used += Math.max(widthOf(segment), 1);
    if (used > width) return `${text.slice(0, end)}…`;
  }
  return text;
}

/** Such as "lr=0.01 width=64". */
export function formatPairs(pairs: Iterable<readonly [string, unknown]>): string {
  return Array.from(pairs)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => printable(`${key}=${clip(formatValue(value), MAX_CELL_WIDTH)}`))
    .join(" ");
}

/** Aligned lines, with numbers to the right. */
export function textTable({ columns, rows }: Table): string[] {
  const cells = [columns, ...rows].map((row) =>
    row.map((value) => clip(printable(formatValue(value)), MAX_CELL_WIDTH)),
  );
  const layouts = columns.map((_, column) => ({
    width: cells.reduce((width, row) => Math.max(width, widthOf(row[column]!)), 0),
    isNumeric: rows.some((row) => typeof row[column] === "number"),
  }));
  return cells.map((row) =>
    layouts
      .map(({ width, isNumeric }, column) => {
        const cell = row[column]!;
        const padding = " ".repeat(width - widthOf(cell));
        return isNumeric ? padding + cell : cell + padding;
      })
      .join("  ")
      .trimEnd(),
  );
}
