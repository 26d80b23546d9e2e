// A graph takes and gives flat lists. The nesting of `forward`'s arguments and result is kept beside it, as the
// "tree specs" of torch/utils/_pytree.py.

import { describe, invalidArgument } from "../../support/validation/arguments.js";
import { isObject } from "../../support/validation/records.js";
import { withNames } from "../dispatch/codecs.js";
import { isTensor } from "../tensor.js";
import { checkedString, malformed } from "./schema.js";

interface TreeJson {
  type: string | null;
  context: string | null;
  children_spec: TreeJson[];
}

/** A tuple may have `keys` too, if it is a named one. */
export type Tree = { kind: "leaf" } | { kind: "array" | "object"; children: Tree[]; keys?: string[] };

/** The fields of each class of named tuple. */
type TupleFields = Record<string, { field_names: string[] }>;

function treeOf({ type, context, children_spec }: TreeJson, tuples: TupleFields): Tree {
  if (type === null) return { kind: "leaf" };
  const children = children_spec.map((child) => treeOf(child, tuples));
  if (type === "collections.namedtuple")
    return { kind: "array", children, keys: tuples[context!]?.field_names.map(checkedString) };
  // A dict's context is its keys, as is a Hugging Face output's. A dataclass's starts with them.
  const parsed: unknown = typeof context === "string" ? JSON.parse(context) : null;
  const keys: unknown = Array.isArray(parsed) && Array.isArray(parsed[0]) ? parsed[0] : parsed;
  if (!Array.isArray(keys) || keys.length !== children.length) return { kind: "array", children };
  return { kind: "object", children, keys: keys.map(String) };
}

export function parseTree(text: string, tuples: TupleFields): Tree {
  const [version, root] = JSON.parse(text) as [number, TreeJson];
  if (version !== 1) throw malformed(`its tree specs have the version ${describe(version)}, not 1`);
  return treeOf(root, tuples);
}

/** The name of each leaf, such as `batch.image` or `sizes[0]`. */
export function leafNames(tree: Tree, name: string): string[] {
  if (tree.kind === "leaf") return [name];
  return tree.children.flatMap((child, i) =>
    leafNames(child, tree.kind === "object" ? `${name}.${tree.keys![i]}` : `${name}[${i}]`),
  );
}

/** Adds the leaves of `value` to `leaves`. */
export function flatten(tree: Tree, value: unknown, name: string, leaves: unknown[]): void {
  if (tree.kind === "leaf") return void leaves.push(value);
  const { children, keys = [] } = tree;
  if (tree.kind === "array") {
    if (!Array.isArray(value) || value.length !== children.length)
      throw invalidArgument(name, `an array of ${children.length}, as in the export`, value);
    return children.forEach((child, i) => flatten(child, value[i], `${name}[${i}]`, leaves));
  }
  if (!isObject(value) || isTensor(value) || Object.keys(value).some((key) => !keys.includes(key)))
    throw invalidArgument(name, `an object of ${keys.join(", ")}, as in the export`, value);
  children.forEach((child, i) => flatten(child, value[keys[i]!], `${name}.${keys[i]}`, leaves));
}

export function unflatten(tree: Tree, leaves: Iterator<unknown>): unknown {
  if (tree.kind === "leaf") return leaves.next().value;
  const items = tree.children.map((child) => unflatten(child, leaves));
  if (tree.kind === "array") return withNames(items, tree.keys ?? []);
  return Object.fromEntries(tree.keys!.map((key, i) => [key, items[i]]));
}
