import { existsSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { join, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { ownRequire, packageName } from "../../support/system/package.js";
import { loadingModule } from "../../support/system/run-state.js";
import type { Compiler, Interop, ModuleAddress } from "../format.js";
import { importableModules, viteModules } from "../identity.js";
import { findPackage, isInstalled, isOurs, isTypeScript, OWN_ROOT, packageNameOf } from "../project.js";
import { stripsTypes } from "../loader.js";
import { evaluateAt, isPath } from "../resolve.js";
import { applyInterop } from "./interop.js";
import { enableTypeScriptImports, enableTypeScriptRequires } from "./typescript.js";

type Importer = (specifier: string, options?: ImportCallOptions) => Promise<unknown>;

/** What to load on this host, and on behalf of which file. */
interface LoadPlan {
  target: string;
  from: string;
  needsTsx: boolean;
}

const OWN_FILE = join(OWN_ROOT, "payload/decode/modules.js");
/** For a CommonJS caller, tsx compiles a copy of this package. Importing would then load a second one. */
const isCompiledCopy = OWN_FILE in ownRequire.cache;

/** What the driver loaded its modules with. Like a loader's hooks, it holds for the whole process. */
let compiler: Compiler | undefined;

export function loadAs(driversCompiler: Compiler): void {
  compiler = driversCompiler;
}

/** Whether the driver's loader may have read this module, or one that it imports, otherwise than plain Node does. */
function wasCompiled(address: ModuleAddress): boolean {
  if (isOurs(address) || ("specifier" in address && isBuiltin(address.specifier))) return false;
  // Vite leaves installed packages to Node.
  if (compiler === "vite")
    return "file" in address
      ? !isInstalled(address.file)
      : isPath((address as { specifier: string }).specifier);
  return compiler === "tsx" || (compiler === "strip" && !stripsTypes());
}

/** Loads a module that the sender has loaded. Boxed, because awaiting a CommonJS module that has a `then` would call it. */
export async function loadModule(address: ModuleAddress, interop?: Interop): Promise<{ exports: unknown }> {
  if ("file" in address && viteModules.has(address.file)) return { exports: viteModules.get(address.file) };
  const plan = planFor(address);
  // tsx would apply tsconfig.json and its own rules of resolution, which Node did not do in the sender.
  if (compiler === "strip" && stripsTypes()) plan.needsTsx = false;
  if (!("loader" in address) || address.loader === "import" || isOurs(address))
    return { exports: await importModule(address, interop, undefined, plan) };
  using _ = loadingModule();
  // For the `import()`s in it.
  if (plan.needsTsx) await enableTypeScriptImports();
  return { exports: requireModule(address, interop, plan) };
}

/** Another version of a package, or a loader that only the driver has, must not turn an import into `undefined`. */
export function checkExports(address: ModuleAddress, exports: unknown, names: string[] = []): void {
  const missing = names.find((name) => !(name in Object(exports)));
  if (missing === undefined) return;
  const module = "own" in address ? address.own : "file" in address ? address.file : address.specifier;
  throw new SyntaxError(
    `The job imports "${missing}" from ${module}, which has that export in the driver but not on this host. ` +
      "Install the same version here, or copy the value into a variable for the callable to use.",
  );
}

export async function importModule(
  address: ModuleAddress,
  interop?: Interop,
  options?: ImportCallOptions,
  { target, from, needsTsx } = planFor(address),
): Promise<unknown> {
  if (isCompiledCopy && isOurs(address)) return requireModule(address, interop);
  using _ = loadingModule();
  if (needsTsx) await enableTypeScriptImports();
  if (target.endsWith(".json")) options ??= { with: { type: "json" } };
  try {
    const exports = await importerAt(from)(
      "specifier" in address ? target : pathToFileURL(target).href,
      options,
    );
    return remember(exports, address, interop);
  } catch (error) {
    throw explain(error, address);
  }
}

/** A module of the user's, whose `default` is its `export default` even where that was compiled to CommonJS. */
export async function importWithDefault(file: string): Promise<unknown> {
  const address = { file, loader: "import" } as const;
  const exports = (await importModule(address)) as { default?: { __esModule?: boolean } };
  return exports.default?.__esModule ? importModule(address, "unwrap-compiled") : exports;
}

export function requireModule(
  address: ModuleAddress,
  interop?: Interop,
  { target, from, needsTsx } = planFor(address),
): unknown {
  using _ = loadingModule();
  if (needsTsx) enableTypeScriptRequires();
  try {
    return remember(createRequire(from)(target), address, interop);
  } catch (error) {
    throw explain(error, address);
  }
}

/** What came by reference goes back by reference. */
function remember(loaded: unknown, module: ModuleAddress, interop: Interop | undefined): unknown {
  const exports = applyInterop(loaded, interop);
  importableModules.set(exports, { module, interop });
  return exports;
}

function planFor(address: ModuleAddress): LoadPlan {
  const plan = locate(address);
  return { ...plan, needsTsx: plan.needsTsx || wasCompiled(address) };
}

function locate(address: ModuleAddress): LoadPlan {
  if ("own" in address) return { target: join(OWN_ROOT, address.own), from: OWN_FILE, needsTsx: false };
  if ("file" in address)
    return { target: locateFile(address.file), from: OWN_FILE, needsTsx: isTypeScript(address.file) };

  const { specifier, from } = address;
  if (/^(?:[./#]|file:)/.test(specifier)) {
    // In a TypeScript file, "./model.js" may well mean model.ts.
    const mayBeCompiled = isTypeScript(from) && !existsSync(new URL(specifier, pathToFileURL(from)));
    return { target: specifier, from, needsTsx: isTypeScript(specifier) || mayBeCompiled };
  }
  // A job's folder on another host may have no packages of its own; those installed beside ours then serve.
  const name = packageNameOf(specifier);
  const useOurs =
    isBuiltin(specifier) || name === packageName || (!findPackage(name, from) && findPackage(name, OWN_FILE));
  return { target: specifier, from: useOurs ? OWN_FILE : from, needsTsx: false };
}

/** A file of a package is looked for in that package, wherever this host has installed it. */
function locateFile(file: string): string {
  if (existsSync(file)) return file;
  if (!isInstalled(file)) {
    throw new Error(
      `The job imports ${file}, which is not on this host. Send it along with the "files" option.`,
    );
  }
  const inPackages = file.split(`${sep}node_modules${sep}`).at(-1)!;
  const name = packageNameOf(inPackages);
  const folder = findPackage(name, file) ?? findPackage(name, OWN_FILE);
  if (folder === undefined) throw new Error(missingPackage(name));
  return join(folder, inPackages.slice(name.length));
}

function missingPackage(name: string): string {
  return `The job imports the package "${name}", which is not installed on this host. Run "npm install ${name}" there.`;
}

/** Keeps the code of Node's error, by which programs tell that an optional package is absent. */
function explain(error: unknown, address: ModuleAddress): unknown {
  const { code, message } = Object(error) as NodeJS.ErrnoException;
  if (
    !("specifier" in address) ||
    !/^[@\w]/.test(address.specifier) ||
    !String(code).endsWith("MODULE_NOT_FOUND")
  )
    return error;
  const name = packageNameOf(address.specifier);
  const isAbsent = message.includes(`'${name}`) && !findPackage(name, address.from);
  return isAbsent ? Object.assign(new Error(missingPackage(name), { cause: error }), { code }) : error;
}

/**
 * An `import()` that resolves as it would in that file, which is neither read nor run. The public ways to get one
 * cost a thread for loader hooks or print an experimental warning.
 */
function importerAt(file: string): Importer {
  if (file === OWN_FILE) return (specifier, options) => import(specifier, options);
  return evaluateAt(file, "module.exports = (specifier, options) => import(specifier, options);") as Importer;
}
