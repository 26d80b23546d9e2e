/**
 * Under vitest, Vite loads the user's modules. A rank has no Vite, and loads them with tsx. This finds the modules for
 * which that would fail or give something else, by reading the text that Vite made of each. They go by value.
 */
import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type { AnyNode } from "acorn";
import { ownRequire } from "../../support/system/package.js";
import { applyInterop } from "../decode/interop.js";
import { isInPackage, isInstalled, nearest, ownPath } from "../project.js";
import { evaluateAt, isPath, resolveImport, resolveWithTsx } from "../resolve.js";
import { specifiersIn } from "./entry-script.js";
import { requestOf } from "./imports.js";
import { fileOfViteId } from "./module-table.js";
import { isStandardGlobal } from "./references.js";
import type { Script } from "./script.js";
import { keyOf, walk } from "./syntax.js";

/** Why a module needs Vite. */
export interface ViteNeed {
  /** Such as "/src/data.ts imports /notes.txt?raw". */
  text: string;
  /** Without Vite it cannot be loaded at all. Otherwise it may load, and behave differently. */
  isFatal: boolean;
}

interface Findings {
  need?: ViteNeed;
  localImports: string[];
}

/** What Vite's compiler imports for `using`, decorators and JSX. tsx brings its own. */
const COMPILER_HELPER = /@oxc-project|\/jsx-(?:dev-)?runtime\b/;
/** Vite gives these to ES modules too. */
const COMMONJS_NAMES = ["__dirname", "__filename", "require"];

/** Whether tsx runs the file as CommonJS. */
function isCommonJs(file: string): boolean {
  if (/\.[cm][jt]s$/.test(file)) return /\.c[jt]s$/.test(file);
  const manifest = nearest("package.json", dirname(file));
  return !manifest || !/"type"\s*:\s*"module"/.test(readFileSync(manifest, "utf8"));
}

/** What the specifiers in a module's own text lead to under tsx. */
function targetsInRank(file: string, byRequire: boolean): Set<string> {
  const targets = specifiersIn(file).flatMap((specifier) => {
    if (isBuiltin(specifier)) return [];
    const required = resolveWithTsx(specifier, file);
    if (byRequire || isPath(specifier)) return required ?? [];
    const isTsconfigPath = required && !specifier.startsWith("#") && !isInPackage(required, specifier, file);
    return (isTsconfigPath ? required : (resolveImport(specifier, file) ?? required)) ?? [];
  });
  return new Set(targets);
}

/** The exports that a module uses of one that it imports. Vite spells each use as `__vite_ssr_import_0__.name`. */
function namesUsed(script: Script, request: AnyNode): string[] {
  const declarator = script.parentOf(script.parentOf(request)!);
  const name = declarator?.type === "VariableDeclarator" ? keyOf(declarator.id) : undefined;
  const variable = script.scopes.find((scope) => scope.set.has(name!))?.set.get(name!);
  return (variable?.references ?? []).flatMap(({ identifier }) => {
    const use = script.parentOf(identifier);
    return (use?.type === "MemberExpression" && keyOf(use.property, use.computed)) || [];
  });
}

/** Vite exports every property of a CommonJS module, and unwraps its `default`. Node exports those that its text shows. */
function differingExport(file: string, names: string[]): string | undefined {
  if (file.endsWith(".json")) return undefined;
  if (file in ownRequire.cache) {
    const source = `export * as inNode from ${JSON.stringify(pathToFileURL(file))};`;
    const { inNode } = evaluateAt(`${file}.namespace.mjs`, source, "module") as {
      inNode: Record<string, unknown>;
    };
    const inVite = applyInterop(inNode, "vite") as Record<string, unknown>;
    return names.find((name) => !Object.is(inNode[name], inVite[name]));
  }
  // Vite has run a local one itself, and asking Node would run it again.
  const text = isInstalled(file) || !isCommonJs(file) ? undefined : readFileSync(file, "utf8");
  if (text === undefined) return undefined;
  if (/^export\s/m.test(text)) return names.find((name) => name === "default");
  const shown = new Set(text.match(/(?<=exports\.)[\w$]+(?=\s*=)|(?<=module\.exports\s*=\s*\{[^}]*)[\w$]+/g));
  return names.find((name) => name !== "default" && !shown.has(name));
}

/** What the module takes from vitest without importing it. */
function borrowedName(script: Script): string | undefined {
  if (script.source.includes("__vite_ssr_import_meta__.env")) return "import.meta.env";
  const [outermost, wrapper] = script.scopes;
  const isUsed = (name: string) => wrapper?.set.get(name)?.references.length;
  // Vitest makes each of the config's `define` constants a global.
  const globals = outermost!.through.map(({ identifier }) => identifier.name);
  return (
    globals.find((name) => name in globalThis && !isStandardGlobal(name)) ??
    (isCommonJs(script.file) ? undefined : COMMONJS_NAMES.find(isUsed))
  );
}

function examine(script: Script): Findings {
  const { file } = script;
  const asCommonJs = isCommonJs(file);
  const imported = targetsInRank(file, false);
  const required = asCommonJs ? targetsInRank(file, true) : imported;
  const needs: ViteNeed[] = [];
  const localImports: string[] = [];
  const note = (text: string, isFatal = false) => void needs.push({ text: `${file} ${text}`, isFatal });

  walk(script.program, (node) => {
    const request = requestOf(node);
    if (request?.loader !== "vite" || isBuiltin(request.specifier) || COMPILER_HELPER.test(request.specifier))
      return;
    const id = request.specifier;
    const isStatic = node.type === "CallExpression" && keyOf(node.callee) === "__vite_ssr_import__";
    const target = id.startsWith("/") ? fileOfViteId(id, file) : resolveImport(id, file);
    if (target && ownPath(target)) return;
    if (!target || !(isStatic ? required : imported).has(target))
      return note(`imports ${id} by a rule of Vite's`, isStatic && !target);
    if (!isInstalled(target)) localImports.push(target);
    const name =
      asCommonJs && isStatic ? undefined : differingExport(target, isStatic ? namesUsed(script, node) : []);
    if (name) note(`imports "${name}" from the CommonJS module ${id}`);
  });

  const name = borrowedName(script);
  if (name) note(`uses ${name}`);
  if (asCommonJs && awaitsAtTopLevel(script)) note("awaits at its top level, in a CommonJS project", true);
  return { need: needs.find(({ isFatal }) => isFatal) ?? needs[0], localImports };
}

function awaitsAtTopLevel({ scopes: [, wrapper] }: Script): boolean {
  let found = false;
  walk(wrapper!.block, (node) => {
    if (node.type === "AwaitExpression") {
      const { argument } = node;
      found ||= argument.type !== "CallExpression" || keyOf(argument.callee) !== "__vite_ssr_import__";
    }
    return node === wrapper!.block || !node.type.includes("Function");
  });
  return found;
}

/** A loaded module never changes. */
const findings = new Map<string, Findings>();

/** Undefined if a rank can import this local module, and all that it imports, and get what the driver got. */
export function needOfVite(
  file: string,
  scriptAt: (file: string) => Script | undefined,
): ViteNeed | undefined {
  const reached = new Set([file]);
  const needs: ViteNeed[] = [];
  for (const each of reached) {
    // One that Vite left to Node has no such text.
    const script = findings.has(each) || each.endsWith(".json") ? undefined : scriptAt(each);
    if (script?.scopes[1]?.set.has("__vite_ssr_import__")) findings.set(each, examine(script));
    const { need, localImports = [] } = findings.get(each) ?? {};
    if (need) needs.push(need);
    for (const imported of localImports) reached.add(imported);
  }
  return needs.find(({ isFatal }) => isFatal) ?? needs[0];
}
