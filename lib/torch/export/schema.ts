// The JSON in a .pt2 file, as far as we read it. PyTorch defines it in torch/_export/serde/schema.py.
// A union is an object with one key. These types are what an honest file holds: nothing here has been checked.

import { describe } from "../../support/validation/arguments.js";
import type { DType } from "../dtype.js";
import { FormatError } from "../files/input.js";

export const SCHEMA_MAJOR = 8;

export interface Name {
  name: string;
}

export interface DeviceJson {
  type: string;
  index: number | null;
}

export interface Size {
  as_int?: number;
  as_expr?: { expr_str: string; hint: { as_int?: number } | null };
}

export interface TensorMeta {
  dtype: number;
  sizes: Size[];
  strides: Size[];
  storage_offset: Size;
  requires_grad: boolean;
  device: DeviceJson;
  layout: number;
}

export type Argument = Record<string, unknown>;

export interface GraphNode {
  target: string;
  inputs: { name: string; arg: Argument }[];
  outputs: Argument[];
  metadata: { nn_module_stack?: string };
}

export interface Graph {
  inputs: Argument[];
  outputs: Argument[];
  nodes: GraphNode[];
  tensor_values: Record<string, TensorMeta>;
  sym_int_values: Record<string, Size>;
}

export interface InputSpec {
  parameter?: { arg: Name; parameter_name: string };
  buffer?: { arg: Name; buffer_name: string; persistent: boolean };
  tensor_constant?: { arg: Name; tensor_constant_name: string };
}

export interface OutputSpec {
  buffer_mutation?: { buffer_name: string };
  parameter_mutation?: { parameter_name: string };
  user_input_mutation?: { user_input_name: string };
}

export interface CallSignature {
  in_spec: string;
  out_spec: string;
  forward_arg_names: string[] | null;
}

export interface ProgramJson {
  schema_version: { major: number; minor: number };
  range_constraints: Record<string, { min_val: number | null; max_val: number | bigint | null }>;
  guards_code?: string[];
  graph_module: {
    graph: Graph;
    signature: { input_specs: InputSpec[]; output_specs: OutputSpec[] };
    module_call_graph: { fqn: string; signature: CallSignature | null }[];
    treespec_namedtuple_fields?: Record<string, { field_names: string[] }>;
  };
}

export interface PayloadConfig {
  config: Record<string, { path_name: string; use_pickle: boolean; tensor_meta: TensorMeta | null }>;
}

export function unionOf(union: object): [tag: string, value: unknown] {
  const entries = Object.entries(union);
  if (entries.length !== 1) throw malformed(`${describe(union)} should have one key`);
  return entries[0]!;
}

export function malformed(detail: string): FormatError {
  return new FormatError(`it is malformed: ${detail}`);
}

/** Runs `read`, which walks JSON of the types above. If the JSON has another shape, that is the file's fault. */
export function readingJson<Result>(read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw error instanceof FormatError ? error : malformed((error as Error).message);
  }
}

export function checkedString(value: unknown): string {
  if (typeof value === "string") return value;
  throw malformed(`${describe(value)} stands where a name should`);
}

function enumOf<Value>(what: string, values: Record<number, Value>): (code: unknown) => Value {
  return (code) => {
    if (typeof code === "number" && code in values) return values[code]!;
    throw new FormatError(`it uses the ${what} numbered ${describe(code)}, which is not supported`);
  };
}

// These numbers are the schema's own, and not c10's.
export const dtypeOf = enumOf<DType>("dtype", {
  1: "uint8",
  2: "int8",
  3: "int16",
  4: "int32",
  5: "int64",
  6: "float16",
  7: "float32",
  8: "float64",
  10: "complex64",
  11: "complex128",
  12: "bool",
  13: "bfloat16",
  28: "uint16",
  29: "float8_e4m3fn",
  30: "float8_e5m2",
  34: "uint32",
  35: "uint64",
});

export const layoutOf = enumOf("tensor layout", { 7: "strided" });

export const memoryFormatOf = enumOf("memory format", {
  1: "contiguous_format",
  2: "channels_last",
  3: "channels_last_3d",
  4: "preserve_format",
});
