import { warnOnce } from "../../support/validation/warnings.js";
import type { GraphWriter } from "../encode/writer.js";
import type { AmbientNode, ModuleAddress, NodeRef, Encoded } from "../format.js";
import { viteModules } from "../identity.js";
import { isOurs } from "../project.js";
import { type Rewrite, PREFIX } from "./rewrite.js";
import { importOf, type ModuleRequest, requestOf } from "./imports.js";
import type { LiveScope } from "./inspector.js";
import { isLocal, type ModuleTable, resolveModule } from "./module-table.js";
import { isStandardGlobal, peek, type ReferenceIndex, type ExportPath } from "./references.js";
import type { Script } from "./script.js";
import type { Capture } from "./shared-variables.js";
import { declarationOf, type Variable } from "./syntax.js";
import type { ViteNeed } from "./vite-modules.js";

export interface EncodeContext {
  writer: GraphWriter;
  modules: ModuleTable;
  index: ReferenceIndex;
  refTo(where: ExportPath): NodeRef;
  needOfVite(file: string): ViteNeed | undefined;
}

const AMBIENT_NAMES = new Map<string, AmbientNode["name"]>([
  ["require", "require"],
  ["__filename", "filename"],
  ["__dirname", "dirname"],
  ["__vite_ssr_dynamic_import__", "import"],
  ["__vite_ssr_import_meta__", "meta"],
  [`${PREFIX}import`, "import"],
  [`${PREFIX}meta`, "meta"],
]);

/** Decides how each free variable of a function travels, and gives those that go by value. */
export function captureVariables(rewrite: Rewrite, scopes: LiveScope[], context: EncodeContext): Capture[] {
  const { script } = rewrite;
  const { writer, modules } = context;
  const ambient = captureModuleSyntax(rewrite, context);
  const captures: Capture[] = [];
  for (const [name, references] of rewrite.freeVariables()) {
    const scope = scopeOf(name, scopes);
    if (!scope) continue;
    const value = peek(scope.object, name);
    const declaration = declarationOf(name, rewrite.literal.scope.upper);
    const found = declaration && whereImported(declaration, script);
    const need = viteNeedOf(found, context);
    if (need) modules.copiedFor.add(need);
    const imported = need ? undefined : found;
    if (imported?.isLive && imported.path.length === 1)
      modules.expectExport(imported.module, imported.path[0]!);

    if (isAmbient(name, value, declaration))
      rewrite.captured.set(name, ambient(AMBIENT_NAMES.get(name)!, value));
    else if (!imported) {
      rewrite.captured.set(name, writer.ref(value, { variable: name }));
      captures.push({ name, rewrite, references, declaration, scope, chain: writer.chain });
    } else if (
      imported.isLive &&
      imported.path.length === 1 &&
      isLocal(imported.module) &&
      typeof value !== "function"
    ) {
      rewrite.captured.set(name, context.refTo({ module: imported.module, path: [] }));
      rewrite.redirect(references, imported.path[0]!);
    } else rewrite.captured.set(name, context.refTo(imported));
  }
  return captures;
}

/** Learns what the function's script imports, so that the same classes and functions go by reference however they are met. */
export function indexImports(rewrite: Rewrite, scopes: LiveScope[], context: EncodeContext): void {
  for (const scope of scopes) {
    for (const name of scope.description === "Global" ? [] : Object.keys(scope.object)) {
      const declaration = declarationOf(name, rewrite.literal.scope.upper);
      const imported = declaration && whereImported(declaration, rewrite.script);
      if (!imported || scopeOf(name, scopes) !== scope || viteNeedOf(imported, context)) continue;
      const value = peek(scope.object, name);
      context.index.add(value, imported);
      if (imported.interop === "vite" && imported.path.length === 0 && "file" in imported.module) {
        viteModules.set(imported.module.file, value);
      }
    }
  }
}

/** Undefined for a name that is left alone: a standard global, or one that is declared nowhere. */
function scopeOf(name: string, scopes: LiveScope[]): LiveScope | undefined {
  const scope = scopes.find(({ object }) => Object.hasOwn(object, name));
  const isStandard =
    scope?.description === "Global" && !AMBIENT_NAMES.has(name) && isStandardGlobal(name, scope.object);
  return isStandard ? undefined : scope;
}

type Imported = ExportPath & Required<Pick<ExportPath, "module">> & { isLive?: boolean };
const resolvedImports = new WeakMap<Variable, Imported | undefined>();

function whereImported(variable: Variable, script: Script): Imported | undefined {
  if (!resolvedImports.has(variable)) {
    const found = importOf(variable, script);
    const address = found && resolveModule(found, script.file);
    // What was read from another package may have changed there since, which is never so of our exports.
    const module = address && (!found.isAlias || isOurs(address)) ? address : undefined;
    const interop = found?.loader === "vite" ? "vite" : found?.interop;
    resolvedImports.set(
      variable,
      found && module && { module, interop, path: found.path, isLive: found.isLive },
    );
  }
  return resolvedImports.get(variable);
}

function viteNeedOf(
  imported: Omit<Imported, "path"> | undefined,
  context: EncodeContext,
): ViteNeed | undefined {
  return imported?.interop === "vite" && isLocal(imported.module)
    ? context.needOfVite(imported.module.file)
    : undefined;
}

function isAmbient(name: string, value: unknown, declaration: Variable | undefined): boolean {
  if (name === "require") return typeof value === "function" && "resolve" in value;
  const isUsersOwn =
    /^__(?:file|dir)name$/.test(name) && declaration?.defs[0]?.node.type === "VariableDeclarator";
  return AMBIENT_NAMES.has(name) && !isUsersOwn;
}

/** Turns `import()` and `import.meta` into variables, and gives a maker of such stand-ins. */
function captureModuleSyntax(
  rewrite: Rewrite,
  context: EncodeContext,
): (name: AmbientNode["name"], value?: unknown) => Encoded {
  const { writer, modules } = context;
  const { file } = rewrite.script;
  const requests: ModuleRequest[] = [];
  const interop = rewrite.freeVariables().has("__vite_ssr_dynamic_import__") ? "vite" : undefined;
  const used = new Set<"import" | "meta">();
  rewrite.walk((node) => {
    const request = requestOf(node);
    if (request) requests.push(request);
    const name =
      node.type === "ImportExpression"
        ? "import"
        : node.type === "MetaProperty" && node.meta.name === "import"
          ? "meta"
          : undefined;
    if (!name) return;
    used.add(name);
    rewrite.splice(node.start, name === "meta" ? node.end : node.start + "import".length, PREFIX + name);
  });

  const ambient = (name: AmbientNode["name"], value?: unknown) => {
    const resolved = requests.flatMap((request): AmbientNode["resolved"] => {
      if ((request.loader === "require" ? "require" : "import") !== name) return [];
      const address = resolveModule(request, file);
      if (request.loader === "vite") warnIfViteOnly(request, address, file, context);
      return address ? [[request.specifier, modules.store(address)]] : [];
    });
    const env =
      name === "meta" && rewrite.script.source.includes("__vite_ssr_import_meta__.env =")
        ? { ...(value as { env: object }).env }
        : undefined;
    return writer.add({ kind: "ambient", name, file: modules.relative(file), resolved, interop, env });
  };
  for (const name of used) rewrite.captured.set(PREFIX + name, ambient(name));
  return ambient;
}

/** What a function imports as it runs has no value yet that could be sent. It may never get that far, so this is no refusal. */
function warnIfViteOnly(
  request: ModuleRequest,
  module: ModuleAddress | undefined,
  file: string,
  context: EncodeContext,
): void {
  const text = module
    ? viteNeedOf({ module, interop: "vite" }, context)?.text
    : `${file} imports ${request.specifier}`;
  if (text)
    warnOnce(
      `${text}, which takes Vite, and a rank has none. In ${file}, replace import() by a static import of it.`,
    );
}
