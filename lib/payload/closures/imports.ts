import type { AnyNode } from "acorn";
import type { Interop, Loader } from "../format.js";
import type { Script } from "./script.js";
import { declarationOf, keyOf, stringOf, type Variable } from "./syntax.js";

/** A module as the script asks for it. Vite has by then turned the user's specifier into an id of its own. */
export interface ModuleRequest {
  specifier: string;
  loader: Loader | "vite";
}

export interface Import extends ModuleRequest {
  /** The keys that lead from the module to the variable's value. */
  path: string[];
  interop?: Interop;
  /** An `import` declaration's binding follows the exporter's variable. */
  isLive?: boolean;
  /** Read from an import in a later statement, as by `const { aten } = torch.ops`. */
  isAlias?: boolean;
}

const LOADERS = new Map<string, ModuleRequest["loader"]>([
  ["require", "require"],
  ["__require", "require"],
  ["__vite_ssr_import__", "vite"],
  ["__vite_ssr_dynamic_import__", "vite"],
]);

/** What esbuild, tsc and Babel put around a `require()` that was an `import`. */
const INTEROP_HELPER = /^(?:__toESM|__import(?:Star|Default)|_interopRequire(?:Default|Wildcard))$/;

/** What a variable was imported as, if it was, in any of the spellings that compilers give an import. */
export function importOf(variable: Variable, script: Script): Import | undefined {
  const [definition] = variable.defs;
  if (!definition || variable.references.some((reference) => reference.isWrite() && !reference.init))
    return undefined;
  const { node, name } = definition;
  const parent = script.parentOf(node);
  if (parent?.type === "ImportDeclaration") {
    const exported = node.type === "ImportSpecifier" ? keyOf(node.imported)! : "default";
    const path = node.type === "ImportNamespaceSpecifier" ? [] : [exported];
    return { specifier: stringOf(parent.source)!, loader: "import", path, isLive: true };
  }
  if (node.type !== "VariableDeclarator" || !node.init) return undefined;
  const imported = importedBy(node.init, (alias) => {
    const source = declarationOf(alias, variable.scope);
    return source?.defs[0] && source.defs[0].name.start < name.start ? importOf(source, script) : undefined;
  });
  const keys = imported && keysTo(name, node.id);
  return keys && { ...imported, path: [...imported.path, ...keys] };
}

/** The module that an `import("x")` or a `require("x")` loads. */
export function requestOf(node: AnyNode): ModuleRequest | undefined {
  const isCall = node.type === "CallExpression";
  const loader =
    node.type === "ImportExpression" ? "import" : isCall ? LOADERS.get(keyOf(node.callee) ?? "") : undefined;
  const specifier = stringOf(
    node.type === "ImportExpression" ? node.source : isCall ? node.arguments[0] : undefined,
  );
  return loader && specifier !== undefined ? { specifier, loader } : undefined;
}

function importedBy(node: AnyNode, follow: (name: string) => Import | undefined): Import | undefined {
  if (node.type === "Identifier") {
    const imported = follow(node.name);
    return imported && { ...imported, isLive: false, isAlias: true };
  }
  if (node.type === "AwaitExpression") {
    const request = requestOf(withoutTsxThen(node.argument));
    return request && request.loader !== "require" ? { ...request, path: [] } : undefined;
  }
  if (node.type === "MemberExpression") {
    const imported = importedBy(node.object, follow);
    const key = keyOf(node.property, node.computed);
    return imported && key !== undefined ? { ...imported, path: [...imported.path, key] } : undefined;
  }
  if (node.type !== "CallExpression") return undefined;
  const helper = keyOf(node.callee.type === "MemberExpression" ? node.callee.property : node.callee) ?? "";
  const [inner, nodeMode] = node.arguments;
  if (INTEROP_HELPER.test(helper) && inner) {
    const imported = importedBy(inner, follow);
    return imported && { ...imported, interop: nodeMode ? "default-always" : "default-if-commonjs" };
  }
  const request = requestOf(node);
  return request?.loader === "require" ? { ...request, path: [] } : undefined;
}

/** tsx follows each `import()` with a `.then()` that unwraps a compiled CommonJS module. */
function withoutTsxThen(node: AnyNode): AnyNode {
  if (node.type !== "CallExpression" || node.callee.type !== "MemberExpression") return node;
  return JSON.stringify(node.arguments).includes('"__esModule"') ? node.callee.object : node;
}

/** The keys by which a destructuring pattern reaches one of its names. */
function keysTo(name: AnyNode, pattern: AnyNode): string[] | undefined {
  if (pattern === name) return [];
  for (const property of pattern.type === "ObjectPattern" ? pattern.properties : []) {
    if (property.type !== "Property") continue;
    const key = keyOf(property.key, property.computed);
    const rest = keysTo(name, property.value);
    if (rest && key !== undefined) return [key, ...rest];
  }
  return undefined;
}

/** The variables that an ES module exports, each with the name that it has outside. */
export function exportsOf({ program }: Script): [local: string, exported: string][] {
  return program.body.flatMap((node): [string, string][] => {
    if (node.type === "ExportDefaultDeclaration") {
      const { declaration } = node;
      const local = keyOf("id" in declaration && declaration.id ? declaration.id : declaration);
      return local === undefined ? [] : [[local, "default"]];
    }
    if (node.type !== "ExportNamedDeclaration" || node.source) return [];
    const { declaration, specifiers } = node;
    if (!declaration) return specifiers.map(({ local, exported }) => [keyOf(local)!, keyOf(exported)!]);
    const declared = declaration.type === "VariableDeclaration" ? declaration.declarations : [declaration];
    return declared.flatMap(({ id }) => (id.type === "Identifier" ? [[id.name, id.name]] : []));
  });
}
