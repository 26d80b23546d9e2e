// Finding a table's files, and telling their format.

import { readdir, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { arrow, beginsAsArrow } from "./arrow.js";
import { type Cells, type Column, type Format, readRanges, type TableFile } from "./format.js";
import { parquet } from "./parquet.js";

const FORMATS: Record<TableFile["format"], Format> = { parquet, arrow };
const TABLE_NAME = /\.(?:parquet|pq|arrows?|feather|ipc)$/i;
/** Such as Spark's `_temporary` folder, and its `.crc` files. */
const HIDDEN = /(?:^|\/)[._]/;

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const entries = await readdir(path, { recursive: true, withFileTypes: true });
  const files = entries
    .filter((entry) => !entry.isDirectory() && TABLE_NAME.test(entry.name))
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((file) => !HIDDEN.test(relative(path, file)));
  if (files.length > 0) return files.sort();
  throw new Error(`The folder ${path} has no .parquet, .arrow or .feather file. Name its tables one by one.`);
}

async function naming<Result>(path: string, read: () => Promise<Result>): Promise<Result> {
  try {
    return await read();
  } catch (cause) {
    throw new Error(`Cannot read the table ${path}: ${(cause as Error).message}`, { cause });
  }
}

async function describeFile(path: string): Promise<TableFile> {
  const { size } = await stat(path);
  const head = Buffer.alloc(8);
  head.set(await readRanges(path, [0, Math.min(size, 8)]));
  const format = head.toString("latin1", 0, 4) === "PAR1" ? "parquet" : beginsAsArrow(head) && "arrow";
  if (!format) throw new Error("it is neither Parquet nor Arrow. Convert it, as with pandas' to_parquet().");
  const { columns, pieces } = await FORMATS[format].describe(path, size);
  return { path, size, format, columns, pieces: pieces.filter(({ rows }) => rows > 0) };
}

/** Each path is a file, or a folder that stands for the tables in and below it, in the order of their names. */
export async function describeFiles(paths: readonly string[]): Promise<TableFile[]> {
  const files: TableFile[] = [];
  for (const given of paths)
    for (const path of await filesAt(given)) files.push(await naming(path, () => describeFile(path)));
  return files;
}

export function readPiece(file: TableFile, piece: number, columns: readonly Column[]): Promise<Cells[]> {
  return naming(file.path, async () => {
    if ((await stat(file.path)).size !== file.size) throw new Error("it has changed since it was opened");
    return FORMATS[file.format].read(file, file.pieces[piece]!, columns);
  });
}
