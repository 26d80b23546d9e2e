import { warnOnce } from "../../../support/validation/warnings.js";
import type { Cells } from "./format.js";

/** So many pieces are read before it is judged whether they were worth reading. */
const READS_PER_REVIEW = 64;

/** The pieces of a table that were used last. */
export class PieceCache {
  /** The least recently used comes first. */
  readonly #held = new Map<number, Promise<Cells[]>>();
  readonly #everRead = new Set<number>();
  readonly #capacity: number;
  #lastRead: Promise<unknown> = Promise.resolve();
  #reads = { count: 0, repeated: 0, rowsRead: 0, rowsUsed: 0 };

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  has(piece: number): boolean {
    return this.#held.has(piece);
  }

  /** `rowsUsed` of the piece's `rows` are wanted. Pieces are read one at a time, which bounds the memory in use. */
  get(piece: number, rows: number, rowsUsed: number, read: () => Promise<Cells[]>): Promise<Cells[]> {
    this.#reads.rowsUsed += rowsUsed;
    let cells = this.#held.get(piece);
    if (!cells) {
      this.#review(piece, rows);
      cells = this.#lastRead.then(read);
      this.#lastRead = cells.then(
        () => {},
        () => this.#held.delete(piece),
      );
    }
    this.#held.delete(piece);
    this.#held.set(piece, cells);
    if (this.#held.size > this.#capacity) this.#held.delete(this.#held.keys().next().value!);
    return cells;
  }

  #review(piece: number, rows: number): void {
    const reads = this.#reads;
    reads.rowsRead += rows;
    if (this.#everRead.has(piece)) reads.repeated++;
    this.#everRead.add(piece);
    if (++reads.count < READS_PER_REVIEW) return;
    if (reads.repeated > reads.count / 2 && reads.rowsRead > 100 * reads.rowsUsed) {
      warnOnce(
        "A TableDataset is read in an order that decodes a whole piece for every few rows, which is slow. Give the " +
          "table itself to the sampler, as in { sampler: new data.RandomSampler(table) }, or raise shufflePieces.",
      );
    }
    this.#reads = { count: 0, repeated: 0, rowsRead: 0, rowsUsed: 0 };
  }
}
