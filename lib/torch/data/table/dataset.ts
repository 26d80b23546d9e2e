import { invalidArgument } from "../../../support/validation/arguments.js";
import { arrayOf, checkObject, checkString, integerFrom } from "../../../support/validation/checks.js";
import { readOptions } from "../../../support/validation/options.js";
import { toPath } from "../../../support/validation/path.js";
import { isTensor, type Tensor } from "../../tensor.js";
import { type Dataset, positionOf } from "../datasets.js";
import { pieceAt, PIECES, type Pieces, startsOf } from "../pieces.js";
import { PieceCache } from "./cache.js";
import { type ChosenColumn, chooseColumns, joinValues } from "./columns.js";
import type { TableFile } from "./format.js";

export interface TableOptions<Name extends string = string> {
  /** By default, all. */
  columns?: readonly Name[];
  /** What stands for a null, by column. Without it that is NaN in floats, and an error in integers and booleans. */
  fillNull?: Readonly<Record<string, unknown>>;
  /** How many pieces are in memory at once, and so how many a shuffle mixes. 4 by default. */
  shufflePieces?: number;
}

const CHECKS = { columns: arrayOf(checkString), fillNull: checkObject, shufflePieces: integerFrom(1) };

type Batch<Row> = { [Name in keyof Row]: Row[Name] extends Tensor ? Tensor : Row[Name][] };

/** Outside the data set's fields, so that it goes to a worker or a rank without the pieces that it holds. */
const caches = new WeakMap<object, PieceCache>();

const loadFiles = () => import("./files.js");

/** The rows of Parquet and Arrow files, which are read a piece at a time: a row group, or a record batch. */
export class TableDataset<Row extends object = Record<string, Tensor>> implements Dataset<
  Promise<Row>,
  Promise<Batch<Row>>
> {
  readonly length: number;
  private readonly pieces: { file: TableFile; piece: number }[];
  private readonly starts: number[];

  private constructor(
    files: TableFile[],
    private readonly chosen: ChosenColumn[],
    private readonly held: number,
  ) {
    if (!Array.isArray(chosen)) throw new TypeError("Make a table with `await TableDataset.open(paths)`.");
    this.pieces = files.flatMap((file) => file.pieces.map((_, piece) => ({ file, piece })));
    this.starts = startsOf(this[PIECES]().lengths);
    this.length = this.starts.at(-1)!;
  }

  /**
   * Opens files as one table. It reads no rows yet. Parquet needs `npm install hyparquet`, and Arrow `npm install
   * apache-arrow`.
   *
   * @typeParam Row A row's type. State it if some columns are not numeric.
   * @param paths Parquet, Arrow or Feather files, or folders of them.
   * @param options The columns to read, what stands for a null, and how much a shuffle mixes.
   *
   * @example
   * const table = await data.TableDataset.open<{ text: string; label: Tensor }>("reviews.parquet");
   * for await (const { text, label } of new data.DataLoader(table, { batchSize: 256 })) console.log(text, label);
   */
  static async open<Row extends object = Record<string, Tensor>>(
    paths: string | URL | readonly (string | URL)[],
    options: TableOptions<NoInfer<keyof Row & string>> = {},
  ): Promise<TableDataset<Row>> {
    const {
      columns,
      fillNull = {},
      shufflePieces = 4,
    } = readOptions("TableDataset.open()", options as TableOptions, CHECKS);
    const list = [paths].flat().map((path) => toPath("each path of TableDataset.open()", path));
    if (list.length === 0) throw invalidArgument("the paths of TableDataset.open()", "at least one", paths);
    if (columns?.length === 0) throw invalidArgument("columns", "at least one name", columns);
    const files = await (await loadFiles()).describeFiles(list);
    return new TableDataset(files, chooseColumns(files, columns, fillNull), shufflePieces);
  }

  get columns(): string[] {
    return this.chosen.map(({ name }) => name);
  }

  /** One row, with a tensor for each numeric column. */
  async at(index: number): Promise<Row> {
    const columns = Object.entries<Tensor | unknown[]>(await this.getBatch([index]));
    const row = columns.map(([name, values]) => [name, isTensor(values) ? values.select(0, 0) : values[0]]);
    return Object.fromEntries(row) as Row;
  }

  /** These rows by column: a tensor for each numeric one, and an array for each other. */
  async getBatch(indices: readonly number[]): Promise<Batch<Row>> {
    const { chosen, starts } = this;
    const rows = indices.map((index) => positionOf(index, this.length));
    const placesByPiece = new Map<number, number[]>();
    rows.forEach((row, place) => {
      const piece = pieceAt(starts, row);
      if (!placesByPiece.get(piece)?.push(place)) placesByPiece.set(piece, [place]);
    });

    if (!caches.has(this)) caches.set(this, new PieceCache(this.held));
    const cache = caches.get(this)!;
    const values = chosen.map(() => Array.from<unknown>({ length: rows.length }));
    // Those that are held go first, or reading the others could push them out.
    const wanted = [...placesByPiece].sort(([a], [b]) => Number(cache.has(b)) - Number(cache.has(a)));
    const copies = wanted.map(async ([at, places]) => {
      const { file, piece } = this.pieces[at]!;
      const read = async () => (await loadFiles()).readPiece(file, piece, chosen);
      const columns = await cache.get(at, file.pieces[piece]!.rows, places.length, read);
      columns.forEach((cells, column) => {
        for (const place of places) values[column]![place] = cells(rows[place]! - starts[at]!);
      });
    });
    await Promise.all(copies);
    const columns = chosen.map((column, at) => [column.name, joinValues(column, values[at]!, rows)]);
    return Object.fromEntries(columns) as Batch<Row>;
  }

  [PIECES](): Pieces {
    return { lengths: this.pieces.map(({ file, piece }) => file.pieces[piece]!.rows), held: this.held };
  }
}
