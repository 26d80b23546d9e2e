import { existsSync } from "node:fs";
import Module, { createRequire, isBuiltin } from "node:module";
import { join, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { ownRequire, packageName } from "../../support/system/package.js";
import type { Interop, ModuleAddress } from "../format.js";
import { importableModules, viteModules } from "../identity.js";
import { findPackage, isInstalled, isOurs, isTypeScript, OWN_ROOT, packageNameOf } from "../project.js";
import { applyInterop } from "./interop.js";
import { enableTypeScriptImports, enableTypeScriptRequires } from "./typescript.js";

type Importer = (specifier: string, options?: ImportCallOptions) => Promise<unknown>;

/** What to load on this host, and on behalf of which file. */
interface Request {
  target: string;
  from: string;
  typeScript: boolean;
}

const OWN_FILE = join(OWN_ROOT, "payload/decode/modules.js");
/** For a CommonJS caller, tsx compiles a copy of this package. Importing would then load a second one. */
const isCompiledCopy = OWN_FILE in ownRequire.cache;

/** Boxed, because awaiting a CommonJS module that has a `then` would call it. */
export async function loadModule(address: ModuleAddress, interop?: Interop): Promise<{ exports: unknown }> {
  if ("file" in address && viteModules.has(address.file)) return { exports: viteModules.get(address.file) };
  const isRequired = "loader" in address && address.loader === "require" && !isOurs(address);
  return { exports: isRequired ? requireModule(address, interop) : await importModule(address, interop) };
}

export async function importModule(
  address: ModuleAddress,
  interop?: Interop,
  options?: ImportCallOptions,
): Promise<unknown> {
  const { target, from, typeScript } = requestFor(address);
  if (isCompiledCopy && isOurs(address)) return requireModule(address, interop);
  if (typeScript) await enableTypeScriptImports();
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

export function requireModule(address: ModuleAddress, interop?: Interop): unknown {
  const { target, from, typeScript } = requestFor(address);
  if (typeScript) enableTypeScriptRequires();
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

function requestFor(address: ModuleAddress): Request {
  if ("own" in address) return { target: join(OWN_ROOT, address.own), from: OWN_FILE, typeScript: false };
  if ("file" in address)
    return { target: locateFile(address.file), from: OWN_FILE, typeScript: isTypeScript(address.file) };

  const { specifier, from } = address;
  if (/^(?:[./#]|file:)/.test(specifier)) {
    // In a TypeScript file, "./model.js" may well mean model.ts.
    const mayBeCompiled = isTypeScript(from) && !existsSync(new URL(specifier, pathToFileURL(from)));
    return { target: specifier, from, typeScript: isTypeScript(specifier) || mayBeCompiled };
  }
  // A job's folder on another host may have no packages of its own; those installed beside ours then serve.
  const name = packageNameOf(specifier);
  const useOurs =
    isBuiltin(specifier) || name === packageName || (!findPackage(name, from) && findPackage(name, OWN_FILE));
  return { target: specifier, from: useOurs ? OWN_FILE : from, typeScript: false };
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
  const standIn = new Module(file) as Module & { _compile(source: string, file: string): void };
  standIn._compile("module.exports = (specifier, options) => import(specifier, options);", file);
  return standIn.exports as Importer;
}
