import { stringifyJson } from "../../support/records/json.js";

/** A spreadsheet would run such text as a formula, unless an apostrophe comes first. */
const FORMULA = /^(\s*[=+\-@]|[\t\r])/;

function toField(value: unknown): string {
  if (value === undefined || value === null) return "";
  const text = typeof value === "string" ? value.replace(FORMULA, "'$&") : stringifyJson(value);
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function csvLine(values: readonly unknown[]): string {
  return `${values.map(toField).join(",")}\n`;
}

/** Every key of any row, in the order in which they first come. */
export function columnsOf(rows: Iterable<ReadonlyMap<string, unknown>>): string[] {
  const columns = new Set<string>();
  for (const row of rows) for (const key of row.keys()) columns.add(key);
  return [...columns];
}
