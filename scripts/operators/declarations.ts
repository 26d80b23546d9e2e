// An operator's overloads as TypeScript call signatures.

import { addon } from "#lib/addon/addon.js";
import {
  camelCase,
  type Parameter,
  type Signature,
  publicSignatures,
  typeName,
} from "#lib/torch/dispatch/signature.js";

const factoryOptions = ["dtype", "device", "pinMemory"];

function typeOf({ type, length }: Parameter): string {
  return typeName(type, length)
    .replace("Int[]", "Ints")
    .replace(/(\w+|\(.*\))\[\]/, "readonly $&");
}

function optionsType(parameters: Parameter[], isFactory: boolean): string {
  const fields = parameters
    .filter(({ keyword }) => keyword && !(isFactory && factoryOptions.includes(keyword)))
    .map((parameter) => `${parameter.keyword}${parameter.hasDefault ? "?" : ""}: ${typeOf(parameter)}`);
  const parts = [
    ...(fields.length > 0 ? [`{ ${fields.join("; ")} }`] : []),
    ...(isFactory ? ["Factory"] : []),
  ];
  return parts.join(" & ");
}

function parameterList(signature: Signature, isMethod: boolean): string {
  const { parameters, positionalCount, spreadFrom, isFactory } = signature;
  // Leading tensors are always given by position. What follows them may come either way.
  const isLeading = ({ type, hasDefault, keywordOnly }: Parameter) =>
    /^(Tensor|Operand)/.test(type) && !hasDefault && !keywordOnly;
  const firstNamed =
    spreadFrom >= 0 ? spreadFrom : parameters.findIndex((parameter) => !isLeading(parameter));
  const leading = firstNamed < 0 ? parameters : parameters.slice(0, firstNamed);
  const list = leading
    .filter(({ name }) => !(isMethod && name === "self"))
    .map((parameter) => `${parameter.keyword}: ${typeOf(parameter)}`);

  if (spreadFrom >= 0) {
    const options = optionsType(parameters.slice(positionalCount), isFactory);
    const item = typeName(parameters[spreadFrom]!.type.slice(0, -2));
    list.push(`...args: Spread<${item}${options && `, ${options}`}>`);
  } else if (firstNamed >= 0) {
    const order = parameters.slice(firstNamed, positionalCount).map(({ keyword }) => `"${keyword}"`);
    const options = optionsType(parameters.slice(firstNamed), isFactory);
    list.push(`...args: Args<${options}${order.length > 0 ? `, [${order.join(", ")}]` : ""}>`);
  }
  return list.join(", ");
}

function resultType({ schema: { results } }: Signature, isMethod: boolean): string {
  const types = results.map(({ type }) => typeName(type).replace("Int", "number"));
  if (results.length === 0) return "void";
  if (results.length === 1) return isMethod && results[0]!.parameter === 0 ? "this" : types[0]!;
  const tuple = `[${types.join(", ")}]`;
  const names = results.filter(({ name }) => name).map(({ name }) => `"${camelCase(name)}"`);
  return names.length > 0 ? `NamedTuple<${tuple}, ${names.join(" | ")}>` : tuple;
}

/** Each is written `(parameters): Result`. */
export function callSignatures(name: string, isMethod: boolean): string[] {
  const signatures = publicSignatures(name, addon.operatorSchemas(name)).filter(
    ({ parameters }) => !isMethod || parameters.some((p) => p.name === "self" && p.type !== "Scalar"),
  );
  if (signatures.length === 0) throw new Error(`libtorch has no public overload of aten::${name}.`);
  return [
    ...new Set(signatures.map((it) => `(${parameterList(it, isMethod)}): ${resultType(it, isMethod)}`)),
  ];
}
