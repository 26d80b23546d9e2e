// A graph is the one path that Python took for the example inputs. For inputs that would have taken another, it could
// give a wrong result without failing, so everything that the export assumed of them is checked before each run.

import { describe, invalidArgument } from "../../support/validation/arguments.js";
import type { DType } from "../dtype.js";
import { FormatError } from "../files/input.js";
import { isTensor, type Tensor } from "../tensor.js";
import { type Expression, type Key, parseExpression, type Variable } from "./expressions.js";
import { namesOf, operandOf } from "./operands.js";
import { type Argument, checkedString, dtypeOf, type ProgramJson, type Size } from "./schema.js";

/** The size that each symbol has in this call, and the input's size that first gave it. */
type Symbols = Map<string, { value: number; from: string }>;

type Check = (value: unknown, symbols: Symbols) => void;

const EXPORT_AGAIN = "To change that, export the model again with another example or other dynamic_shapes.";

function kindOf(dtype: DType): string {
  if (dtype === "bool" || dtype.startsWith("complex")) return dtype.replace(/\d+/, "");
  return dtype.includes("float") ? "floating-point" : "integer";
}

function wrongSize(label: string, size: number, expected: string): RangeError {
  return new RangeError(`${label} is ${size}, but this export needs it to be ${expected}. ${EXPORT_AGAIN}`);
}

/** A size is fixed, or else `a * symbol + b`, which is all that `torch.export.Dim` can express. */
function sizeCheck(size: Size, label: string, ranges: ProgramJson["range_constraints"]): Check {
  if (!size.as_expr) {
    return (value) => {
      if (value !== size.as_int) throw wrongSize(label, value as number, String(size.as_int));
    };
  }
  const { variables, evaluate } = parseExpression(checkedString(size.as_expr.expr_str));
  const [symbol, ...others] = new Set(variables.map((variable) => (variable as { symbol: string }).symbol));
  const offset = evaluate(() => 0);
  const factor = evaluate(() => 1) - offset;
  if (!symbol || others.length > 0 || !(factor > 0) || evaluate(() => 1009) !== factor * 1009 + offset)
    return (value, symbols) => derivedSize(value as number, label, { variables, evaluate }, symbols);

  // An export assumes that each free size is at least 2, and PyTorch lets 0 and 1 through all the same.
  const { min_val, max_val } = ranges[symbol] ?? {};
  const [least, most] = [Number(min_val) > 2 ? Number(min_val) : 0, Number(max_val ?? Infinity)];
  const sized = (value: number) => factor * value + offset;
  return (given, symbols) => {
    const size = given as number;
    const value = (size - offset) / factor;
    const known = symbols.get(symbol);
    if (known && known.value !== value)
      throw wrongSize(label, size, `${sized(known.value)}, given ${known.from}`);
    if (!Number.isInteger(value))
      throw wrongSize(label, size, `a multiple of ${factor}${offset === 0 ? "" : `, plus ${offset}`}`);
    if (value < least) throw wrongSize(label, size, `at least ${sized(least)}`);
    if (value > most) throw wrongSize(label, size, `at most ${sized(most)}`);
    if (!known) symbols.set(symbol, { value, from: label.replace(/^Size/, "size") });
  };
}

/** `Dim.AUTO` can find that a size follows from others, as a mask's length does from two sequences'. */
function derivedSize(size: number, label: string, { evaluate }: Expression, symbols: Symbols): void {
  const expected = evaluate((variable) => symbols.get((variable as { symbol: string }).symbol)?.value ?? NaN);
  if (!Number.isNaN(expected) && expected !== size) throw wrongSize(label, size, String(expected));
}

function leafCheck(input: Argument, label: string, { graph_module, range_constraints }: ProgramJson): Check {
  const { tensor_values, sym_int_values } = graph_module.graph;
  const name = namesOf(input) as string | undefined;
  if (name === undefined) {
    const { constant } = operandOf(input, { slots: new Map(), home: "" });
    return (value) => {
      if (value === undefined || value === constant) return;
      throw invalidArgument(label, `${describe(constant)}, which the export has fixed it at`, value);
    };
  }
  if (input.as_sym_int) {
    const checkSize = sizeCheck(sym_int_values[name]!, label, range_constraints);
    return (value, symbols) => {
      if (!Number.isSafeInteger(value)) throw invalidArgument(label, "an integer", value);
      checkSize(value, symbols);
    };
  }
  if (!input.as_tensor) throw new FormatError(`its input ${label} is of a kind that is not supported`);
  const { dtype, sizes } = tensor_values[name]!;
  const exported = dtypeOf(dtype);
  const kind = kindOf(exported);
  const checks = sizes.map((size, dim) => sizeCheck(size, `Size ${dim} of ${label}`, range_constraints));
  return (value, symbols) => {
    if (!isTensor(value)) throw invalidArgument(label, "a Tensor, as in the export", value);
    const { shape, dtype } = value;
    if (shape.length !== sizes.length || (dtype !== exported && kindOf(dtype) !== kind)) {
      throw new TypeError(
        `Expected ${label} to be a ${sizes.length}-dimensional ${kind} tensor, as in the export (${exported}), ` +
          `but received ${dtype}[${shape.join(", ")}].`,
      );
    }
    checks.forEach((check, dim) => check(shape[dim], symbols));
  };
}

/** Follows a guard's path from the arguments by name. Python's `*args` and `**kwargs` have been spread among those. */
function follow([first, ...rest]: Key[], named: Record<string, unknown>): number {
  if (!Object.hasOwn(named, first!)) {
    const [key, ...inner] = rest;
    return key === undefined
      ? NaN
      : follow([typeof key === "number" ? `${first}_${key}` : key, ...inner], named);
  }
  const ofTensor = (tensor: Tensor, key: Key) =>
    key === "size"
      ? tensor.shape
      : key === "stride"
        ? tensor.stride()
        : key === "storage_offset"
          ? 0
          : undefined;
  const step = (value: unknown, key: Key) =>
    isTensor(value) ? ofTensor(value, key) : (value as Record<Key, unknown> | undefined)?.[key];
  return Number(rest.reduce(step, named[first!]));
}

function guardCheck(code: string): (named: Record<string, unknown>) => void {
  const { evaluate, variables } = parseExpression(checkedString(code));
  const condition = code.replaceAll(/L\['(\w+)'\]/g, "$1");
  return (named) => {
    const read = (variable: Variable) => ("path" in variable ? follow(variable.path, named) : NaN);
    if (evaluate(read)) return;
    const found = variables.map(
      (variable) => `${"path" in variable ? variable.path.join(" ") : ""} is ${read(variable)}`,
    );
    throw new RangeError(
      `This export holds only where ${condition}, and here ${[...new Set(found)].join(" and ")}. ${EXPORT_AGAIN}`,
    );
  };
}

/** `inputs` are the graph's that come from the caller, and `labels` their names in errors. */
export function inputCheck(
  program: ProgramJson,
  inputs: Argument[],
  labels: string[],
): (leaves: unknown[], named: Record<string, unknown>) => void {
  const checks = inputs.map((input, i) => leafCheck(input, labels[i]!, program));
  const guards = (program.guards_code ?? []).map(guardCheck);
  return (leaves, named) => {
    const symbols: Symbols = new Map();
    // Twice, since a size may follow from those of a later input.
    for (let pass = 0; pass < 2; pass++) checks.forEach((check, i) => check(leaves[i], symbols));
    for (const guard of guards) guard(named);
  };
}
