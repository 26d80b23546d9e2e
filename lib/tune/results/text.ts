import { stringifyJson } from "../../support/records/json.js";
import type { Table } from "./overview.js";

const MAX_CELL_LENGTH = 40;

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

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** Such as "lr=0.01 width=64". */
export function formatPairs(pairs: Iterable<readonly [string, unknown]>): string {
  return Array.from(pairs)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => printable(`${key}=${clip(formatValue(value), MAX_CELL_LENGTH)}`))
    .join(" ");
}

/** Aligned lines, with numbers to the right. */
export function textTable({ columns, rows }: Table): string[] {
  const cells = [columns, ...rows].map((row) =>
    row.map((value) => clip(printable(formatValue(value)), MAX_CELL_LENGTH)),
  );
  const layouts = columns.map((_, column) => ({
    width: cells.reduce((width, row) => Math.max(width, row[column]!.length), 0),
    isNumeric: rows.some((row) => typeof row[column] === "number"),
  }));
  return cells.map((row) =>
    layouts
      .map(({ width, isNumeric }, column) => row[column]![isNumeric ? "padStart" : "padEnd"](width))
      .join("  ")
      .trimEnd(),
  );
}
