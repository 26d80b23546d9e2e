import { realpathSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { GraphWriter } from "../encode/writer.js";
import type { Interop, NodeRef, Loader, ModuleAddress } from "../format.js";
import { ancestors, findPackage, isInstalled, mapPaths, ownPath, packageNameOf } from "../project.js";
import { leadsTo } from "./entry-script.js";
import type { ModuleRequest } from "./imports.js";

/** The modules that a payload refers to, by addresses that hold on another host. */
export class ModuleTable {
  readonly localFiles = new Set<string>();
  readonly #refs = new Map<string, NodeRef>();
  readonly #writer: GraphWriter;
  readonly #projectRoot: string;

  constructor(writer: GraphWriter, projectRoot: string) {
    this.#writer = writer;
    this.#projectRoot = projectRoot;
  }

  ref(address: ModuleAddress, interop?: Interop): NodeRef {
    const key = JSON.stringify([address, interop]);
    const ref =
      this.#refs.get(key) ?? this.#writer.add({ kind: "module", address: this.store(address), interop });
    this.#refs.set(key, ref);
    return ref;
  }

  store(address: ModuleAddress): ModuleAddress {
    if (isLocal(address)) this.localFiles.add(address.file);
    return mapPaths(address, (path) => this.relative(path));
  }

  relative(path: string): string {
    return relative(this.#projectRoot, path);
  }
}

export function isLocal(address: ModuleAddress): address is ModuleAddress & { file: string } {
  return "file" in address && !isInstalled(address.file);
}

export function addressOfFile(file: string, loader: Loader): ModuleAddress {
  const own = ownPath(file);
  return own === undefined ? { file, loader } : { own };
}

/** Undefined for a module that would run the user's script again, and for a virtual one of Vite's. */
export function resolveModule({ specifier, loader }: ModuleRequest, from: string): ModuleAddress | undefined {
  const nodeLoader = loader === "vite" ? "import" : loader;
  const asWritten = { specifier, from, loader: nodeLoader };
  const isPath = /^(?:[./]|file:)/.test(specifier);
  if (isBuiltin(specifier) || (!isPath && findPackage(packageNameOf(specifier), from))) return asWritten;

  const file =
    loader === "vite" && specifier.startsWith("/")
      ? fileOfViteId(specifier, from)
      : fileOfSpecifier(specifier, from, isPath);
  if (file === undefined) return isPath ? undefined : asWritten;
  const address = addressOfFile(file, nodeLoader);
  return isLocal(address) && runsEntryScript(file) ? undefined : address;
}

export function fileOfSpecifier(specifier: string, from: string, isPath: boolean): string | undefined {
  if (isPath) {
    const path = fileURLToPath(new URL(specifier, pathToFileURL(from)));
    const found = [path, path.replace(/\.([cm]?)js(x?)$/, ".$1ts$2")].find(isFile);
    if (found) return realPath(found);
  }
  // This knows extensions, folders, "#imports" and, under tsx, the paths of tsconfig.json.
  return tryResolve(specifier, from) ?? (isPath ? tryResolve(`${specifier}.ts`, from) : undefined);
}

/** An id is a path from Vite's root, which is the working folder or a folder above the importer. */
function fileOfViteId(id: string, from: string): string | undefined {
  const path = id.replace(/^\/@fs\//, "/").replace(/\?v=\w+$/, "");
  const found = [process.cwd(), ...ancestors(dirname(from))].map((root) => join(root, path)).find(isFile);
  return found && realPath(found);
}

function runsEntryScript(file: string): boolean {
  const entry = process.argv[1] && tryResolve(process.argv[1], file);
  return Boolean(entry) && leadsTo(entry!, file, (specifier, from) => fileOfSpecifier(specifier, from, true));
}

function isFile(path: string): boolean {
  return attempt(() => statSync(path).isFile()) ?? false;
}

function realPath(path: string): string | undefined {
  return attempt(() => realpathSync(path));
}

function tryResolve(specifier: string, from: string): string | undefined {
  return attempt(() => createRequire(from).resolve(specifier));
}

function attempt<Result>(lookUp: () => Result): Result | undefined {
  try {
    return lookUp();
  } catch {
    return undefined;
  }
}
