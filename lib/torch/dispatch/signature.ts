// An operator's schema as JavaScript sees it. Calls, error messages and the generated types all read this.

import type { OperatorSchema, ParameterSchema } from "../../addon/tensor-api.js";

export interface Parameter extends ParameterSchema {
  /** Its name as an option, or "" if it may not be given. */
  keyword: string;
}

export interface Signature {
  schema: OperatorSchema;
  parameters: Parameter[];
  positionalCount: number;
  /** Where `x.view(2, 3)` starts to stand for `x.view([2, 3])`, or -1. */
  spreadFrom: number;
  /** A factory, such as `zeros`, also takes `requiresGrad`. */
  isFactory: boolean;
}

/** `zero_grad` is `zeroGrad`; the underscores of `add_` and `_foreach_add` stay at the ends. */
export function camelCase(name: string): string {
  return name.replaceAll(/(?<=[a-zA-Z\d])_([a-zA-Z\d])/g, (_, letter: string) => letter.toUpperCase());
}

/** The operators to which Python lets a number stand for either tensor. */
const takesOperands = /^(add|sub|mul|div|true_divide|floor_divide|copy)_?$/;

function signatureOf(name: string, schema: OperatorSchema): Signature {
  const parameters = schema.parameters.map((parameter) => ({
    ...parameter,
    type:
      takesOperands.test(name) && parameter.type === "Tensor" && !parameter.written
        ? "Operand"
        : parameter.type,
    hasDefault: parameter.hasDefault || (parameter.name === "dim" && parameter.type.endsWith("?")),
    keyword: parameter.name === "self" ? "input" : camelCase(parameter.name),
  }));
  const positional = parameters.filter(({ keywordOnly }) => !keywordOnly);
  const [only, ...others] = positional.filter(({ name }) => name !== "self" && name !== "equation");
  const spreads = only !== undefined && others.length === 0 && /^(SymInt|int|Tensor)\[\]$/.test(only.type);
  return {
    schema,
    parameters,
    positionalCount: positional.length,
    spreadFrom: spreads ? positional.indexOf(only) : -1,
    isFactory: parameters.some(({ name }) => name === "pin_memory"),
  };
}

const typeNames: Record<string, string> = {
  Tensor: "Tensor",
  Operand: "Tensor | Scalar",
  int: "Int",
  SymInt: "Int",
  float: "number",
  bool: "boolean",
  Scalar: "Scalar",
  str: "string",
  Device: "Device",
  ScalarType: "DType",
  Layout: "Layout",
  MemoryFormat: "MemoryFormat",
  Generator: "Generator",
};

/** A schema's type in TypeScript's notation, with the names of ../types.ts. */
export function typeName(type: string, length = 0): string {
  if (type.endsWith("?")) return `${typeName(type.slice(0, -1), length)} | null`;
  if (!type.endsWith("[]")) return typeNames[type] ?? type;
  const item = typeName(type.slice(0, -2));
  const list = item.includes("|") ? `(${item})[]` : `${item}[]`;
  return length > 0 ? `${item} | ${list}` : list;
}

/** An `out=` tensor is resized to fit, which would move memory from under a pending collective. */
function isSafe({ parameters }: OperatorSchema): boolean {
  return parameters.every(
    ({ type, keywordOnly, written }) =>
      !(keywordOnly && written) && Object.hasOwn(typeNames, type.replaceAll(/[?[\]]/g, "")),
  );
}

/** The dispatcher lists overloads in no order. We try the simplest first, since most calls use it. */
function byPreference(a: OperatorSchema, b: OperatorSchema): number {
  const rank = ({ overload }: OperatorSchema) => (overload === "" ? 0 : overload === "Tensor" ? 1 : 2);
  const lists = ({ parameters }: OperatorSchema) =>
    parameters.filter(({ type }) => type.endsWith("[]")).length;
  return (
    rank(a) - rank(b) ||
    a.parameters.length - b.parameters.length ||
    lists(a) - lists(b) ||
    (a.overload < b.overload ? -1 : 1)
  );
}

export function signaturesOf(name: string, schemas: OperatorSchema[]): Signature[] {
  return schemas.toSorted(byPreference).map((schema) => signatureOf(name, schema));
}

/** The overloads that users get. They make only dense tensors, so `layout` is not an option. */
export function publicSignatures(name: string, schemas: OperatorSchema[]): Signature[] {
  const isRedundant = ({ overload }: OperatorSchema) =>
    takesOperands.test(name) && overload.startsWith("Scalar");
  const signatures = signaturesOf(
    name,
    schemas.filter((schema) => isSafe(schema) && !isRedundant(schema)),
  );
  for (const parameter of signatures.flatMap(({ parameters }) => parameters)) {
    if (parameter.name === "layout") parameter.keyword = "";
  }
  return signatures;
}
