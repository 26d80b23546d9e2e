import { type Options, stringify } from "csv-stringify/sync";
import { stringifyJson } from "../../support/records/json.js";

const asJson = (value: unknown) => stringifyJson(value);

const OPTIONS: Options = {
  // A spreadsheet would run text such as "=1+1", unless an apostrophe comes first.
  escape_formulas: true,
  // Some spreadsheets split at these too, and a formula could follow.
  quoted_match: /[;\t]/,
  cast: {
    // They also skip white space before a formula, which `escape_formulas` does not.
    string: (text) => text.replace(/^\s+[=+\-@]/, "'$&"),
    number: asJson,
    boolean: asJson,
    object: asJson,
  },
};

export const csvLines = (rows: unknown[][]): string => stringify(rows, OPTIONS);

/** Every key of any row, in the order in which they first come. */
export function columnsOf(rows: Iterable<ReadonlyMap<string, unknown>>): string[] {
  const columns = new Set<string>();
  for (const row of rows) for (const key of row.keys()) columns.add(key);
  return [...columns];
}

/** A header, and a line for each row. */
export function csvTable(rows: readonly ReadonlyMap<string, unknown>[], columns = columnsOf(rows)): string {
  return csvLines([columns, ...rows.map((row) => columns.map((column) => row.get(column)))]);
}
