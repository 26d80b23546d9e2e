import { open } from "node:fs/promises";
import type { DType } from "../../dtype.js";

/** A column of numbers or booleans has a `dtype`, and is `depth` lists deep. Any other has neither. */
export interface Column {
  name: string;
  dtype?: DType;
  depth?: number;
}

/** Plain data, so that a table can go to a worker or a rank. */
export interface TableFile<Piece extends { rows: number } = { rows: number }> {
  path: string;
  size: number;
  format: "parquet" | "arrow";
  columns: Column[];
  pieces: Piece[];
}

/** A column's value in a row of one piece: null, a scalar, or an array or typed array for a list. */
export type Cells = (row: number) => unknown;

export interface Format<Piece extends { rows: number } = { rows: number }> {
  /** Reads no rows. */
  describe(path: string, size: number): Promise<Pick<TableFile<Piece>, "columns" | "pieces">>;
  read(file: TableFile<Piece>, piece: Piece, columns: readonly Column[]): Promise<Cells[]>;
}

export type Range = [start: number, end: number];

/** These parts of the file, one after another. No file stays open, since a table may have thousands. */
export async function readRanges(path: string, ...ranges: Range[]): Promise<Uint8Array<ArrayBuffer>> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const cutShort = () => new Error("it is cut short, or damaged");
    if (!ranges.every(([start, end]) => start >= 0 && start <= end && end <= size)) throw cutShort();
    const bytes = new Uint8Array(ranges.reduce((sum, [start, end]) => sum + end - start, 0));
    let filled = 0;
    for (const [start, end] of ranges) {
      for (let at = start; at < end;) {
        const { bytesRead } = await file.read(bytes, filled, Math.min(end - at, 2 ** 30), at);
        if (bytesRead === 0) throw cutShort();
        at += bytesRead;
        filled += bytesRead;
      }
    }
    return bytes;
  } finally {
    await file.close();
  }
}
