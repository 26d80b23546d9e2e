import type { GraphWriter } from "../encode/writer.js";
import type { AmbientNode, Link, Slot } from "../format.js";
import { viteModules } from "../identity.js";
import { isOurs } from "../project.js";
import { type Draft, PREFIX } from "./draft.js";
import { importOf, type ModuleRequest, requestOf } from "./imports.js";
import type { LiveScope } from "./inspector.js";
import { isLocal, type ModuleTable, resolveModule } from "./module-table.js";
import { isStandardGlobal, peek, type ReferenceIndex, type Whereabouts } from "./references.js";
import type { Script } from "./script.js";
import type { Capture } from "./shared-variables.js";
import { declarationOf, type Variable } from "./syntax.js";

export interface Surroundings {
  writer: GraphWriter;
  modules: ModuleTable;
  index: ReferenceIndex;
  linkTo(where: Whereabouts): Link;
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
export function captureVariables(draft: Draft, scopes: LiveScope[], around: Surroundings): Capture[] {
  const { script } = draft;
  const { writer } = around;
  const ambient = captureModuleSyntax(draft, around);
  const captures: Capture[] = [];
  for (const [name, references] of draft.freeVariables()) {
    const scope = scopeOf(name, scopes);
    if (!scope) continue;
    const value = peek(scope.object, name);
    const declaration = declarationOf(name, draft.literal.scope.upper);
    const imported = declaration && whereImported(declaration, script);

    if (isAmbient(name, value, declaration)) draft.captured.set(name, ambient(AMBIENT_NAMES.get(name)!));
    else if (!imported) {
      draft.captured.set(name, writer.link(value, { variable: name }));
      captures.push({ name, draft, references, declaration, scope, trail: writer.trail });
    } else if (
      imported.isLive &&
      imported.path.length === 1 &&
      isLocal(imported.module) &&
      typeof value !== "function"
    ) {
      draft.captured.set(name, around.linkTo({ module: imported.module, path: [] }));
      draft.redirect(references, imported.path[0]!);
    } else draft.captured.set(name, around.linkTo(imported));
  }
  return captures;
}

/** Learns what the function's script imports, so that the same classes and functions go by reference however they are met. */
export function indexImports(draft: Draft, scopes: LiveScope[], index: ReferenceIndex): void {
  for (const scope of scopes) {
    for (const name of scope.description === "Global" ? [] : Object.keys(scope.object)) {
      const declaration = declarationOf(name, draft.literal.scope.upper);
      const imported = declaration && whereImported(declaration, draft.script);
      if (!imported || scopeOf(name, scopes) !== scope) continue;
      const value = peek(scope.object, name);
      index.add(value, imported);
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

type Imported = Whereabouts & Required<Pick<Whereabouts, "module">> & { isLive?: boolean };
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

function isAmbient(name: string, value: unknown, declaration: Variable | undefined): boolean {
  if (name === "require") return typeof value === "function" && "resolve" in value;
  const isUsersOwn =
    /^__(?:file|dir)name$/.test(name) && declaration?.defs[0]?.node.type === "VariableDeclarator";
  return AMBIENT_NAMES.has(name) && !isUsersOwn;
}

/** Turns `import()` and `import.meta` into variables, and gives a maker of such stand-ins. */
function captureModuleSyntax(
  draft: Draft,
  { writer, modules }: Surroundings,
): (name: AmbientNode["name"]) => Slot {
  const { file } = draft.script;
  const requests: ModuleRequest[] = [];
  const interop = draft.freeVariables().has("__vite_ssr_dynamic_import__") ? "vite" : undefined;
  const used = new Set<"import" | "meta">();
  draft.walk((node) => {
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
    draft.splice(node.start, name === "meta" ? node.end : node.start + "import".length, PREFIX + name);
  });

  const ambient = (name: AmbientNode["name"]) => {
    const resolved = requests.flatMap((request): AmbientNode["resolved"] => {
      const address =
        (request.loader === "require" ? "require" : "import") === name && resolveModule(request, file);
      return address ? [[request.specifier, modules.store(address)]] : [];
    });
    return writer.add({ kind: "ambient", name, file: modules.relative(file), resolved, interop });
  };
  for (const name of used) draft.captured.set(PREFIX + name, ambient(name));
  return ambient;
}
