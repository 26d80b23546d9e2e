import { readFileSync, statSync } from "node:fs";
import { parseJson } from "../../support/records/json.js";
import { decodeText, withPlainLineBreaks } from "../../support/system/text.js";

/** V8's strings end at 512 MiB. */
const MAX_BYTES = 500 * 2 ** 20;

/** A text file, without its byte order mark and with plain line breaks. */
export function readText(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats || stats.isDirectory()) throw new Error(`There is no file at ${file}.`);
  if (stats.size > MAX_BYTES) {
    throw new RangeError(
      `${file} is over the limit of 500 MiB for text. Use a folder of smaller files, or HDF5.`,
    );
  }
  return withPlainLineBreaks(decodeText(readFileSync(file), file));
}

/** With NaN and Infinity, as Python writes them. Every number is a `number`, however large. */
export function readJson(file: string): unknown {
  const text = readText(file);
  try {
    return parseJson(text, { largeInteger: Number });
  } catch (cause) {
    const reason = (cause as Error).message.replaceAll(/\s+/g, " ");
    throw new SyntaxError(`${file} is not valid JSON: ${reason}`, { cause });
  }
}
