// Choosing a table's columns, and making tensors of their values.

import { invalidArgument } from "../../../support/validation/arguments.js";
import { nearest } from "../../../support/validation/options.js";
import { tensorFromBytes } from "../../bytes.js";
import { bytesOfArray, dtypes } from "../../dtype.js";
import { tensor } from "../../from-js.js";
import type { Tensor } from "../../tensor.js";
import type { Scalar } from "../../types.js";
import type { Column, TableFile } from "./format.js";

export interface ChosenColumn extends Column {
  /** What stands for a null. */
  fill?: unknown;
}

const typeOf = ({ dtype, depth = 0 }: Column) => "list of ".repeat(depth) + (dtype ?? "not numeric");

function findColumn({ path, columns }: TableFile, name: string): Column {
  const column = columns.find((each) => each.name === name);
  if (column) return column;
  const names = columns.map((each) => each.name);
  throw new TypeError(`The table ${path} has no column "${name}". Did you mean "${nearest(name, names)}"?`);
}

/** A typed array would wrap or round a number that it cannot hold. */
function checkedFill({ name, dtype }: Column, fill: unknown): unknown {
  if (!dtype) return fill;
  if (fill === undefined) return dtype.startsWith("float") ? NaN : undefined;
  const isScalar = ["number", "bigint", "boolean"].includes(typeof fill);
  if (!isScalar || !(dtype.startsWith("float") || Number.isInteger(Number(fill))))
    throw invalidArgument(`fillNull for "${name}"`, `a value of its type, ${dtype}`, fill);
  return tensor([fill as Scalar], { dtype }).toTypedArray()[0];
}

/** By default, all those of the first file. Each must have one type in all files. */
export function chooseColumns(
  files: readonly TableFile[],
  names: readonly string[] | undefined,
  fillNull: Readonly<Record<string, unknown>>,
): ChosenColumn[] {
  const filled = files.filter(({ pieces }) => pieces.length > 0);
  const first = filled[0] ?? files[0]!;
  for (const name of Object.keys(fillNull)) findColumn(first, name);
  return [...new Set(names ?? first.columns.map(({ name }) => name))].map((name) => {
    const column = findColumn(first, name);
    const odd = filled.find((file) => typeOf(findColumn(file, name)) !== typeOf(column));
    if (odd) {
      throw new TypeError(
        `The column "${name}" is ${typeOf(column)} in ${first.path}, but ${typeOf(findColumn(odd, name))} in ` +
          `${odd.path}. Write the files with one schema, or leave it out of columns.`,
      );
    }
    return {
      ...column,
      fill: checkedFill(column, Object.hasOwn(fillNull, name) ? fillNull[name] : undefined),
    };
  });
}

/** The values of some rows as one tensor. `rows` has their indices, for errors. */
function tensorOf(column: ChosenColumn, values: unknown[], rows: readonly number[]): Tensor {
  const { name, dtype, depth, fill } = column as Required<ChosenColumn>;
  const shape = [values.length];
  for (let list = values[0] as unknown[] | undefined; shape.length <= depth; list = list?.[0] as unknown[])
    shape.push(list?.length ?? 0);
  const elements = new dtypes[dtype].array(shape.reduce((count, size) => count * size));
  let filled = 0;
  let row = 0;

  const add = (value: unknown, level: number): void => {
    if (level > depth) {
      const element = value ?? fill;
      if (element === undefined) {
        throw new TypeError(
          `The column "${name}" has a null in row ${rows[row]}, which a tensor of ${dtype} cannot hold. ` +
            `Open the table with { fillNull: { ${JSON.stringify(name)}: 0 } }, or another value.`,
        );
      }
      elements[filled++] = element as number;
      return;
    }
    const list = (value ?? []) as ArrayLike<unknown>;
    if (list.length !== shape[level]) {
      throw new RangeError(
        `The column "${name}" has a list of ${shape[level]} in row ${rows[0]} and of ${list.length} in row ` +
          `${rows[row]}, so they make no tensor. Pad them in a collateFn, as with nn.utils.rnn.padSequence().`,
      );
    }
    for (let at = 0; at < list.length; at++) add(list[at], level + 1);
  };
  for (; row < values.length; row++) add(values[row], 1);
  return tensorFromBytes(bytesOfArray(elements), dtype, shape);
}

/** A column of a batch: a tensor if it is numeric, or else an array. */
export function joinValues(
  column: ChosenColumn,
  values: unknown[],
  rows: readonly number[],
): Tensor | unknown[] {
  return column.dtype ? tensorOf(column, values, rows) : values.map((value) => value ?? column.fill ?? null);
}
