import { isBuiltin } from "node:module";
import { dirname, extname, join, relative } from "node:path";
import { packageName } from "../../support/system/package.js";
import type { GraphWriter } from "../encode/writer.js";
import type { Interop, Loader, Loading, ModuleAddress, ModuleNode, NodeRef } from "../format.js";
import { currentCompiler, tsconfigFor } from "../loader.js";
import {
  ancestors,
  findPackage,
  isInPackage,
  isInstalled,
  isTypeScript,
  mapPaths,
  ownPath,
  packageNameOf,
} from "../project.js";
import { existingFile, isPath, resolveImport, resolveRequire, resolveWithTsx } from "../resolve.js";
import { leadsTo } from "./entry-script.js";
import type { ModuleRequest } from "./imports.js";
import type { ViteNeed } from "./vite-modules.js";

/** What a rank can import. Any other file was made a module by a plugin or a loader of the driver's. */
const IMPORTABLE = /^(?:\.[cm]?[jt]sx?|\.json|\.node|\.wasm|)$/;

/** The modules that a payload refers to, by addresses that hold on another host. */
export class ModuleTable {
  readonly localFiles = new Set<string>();
  /** Why modules went by value that would otherwise be imported. */
  readonly copiedFor = new Set<ViteNeed>();
  /** A function came from TypeScript that a loader had compiled, though this process may have no hooks, as under `tsImport()`. */
  metCompiledScript = false;
  readonly #nodes = new Map<string, { ref: NodeRef; node: ModuleNode }>();
  readonly #writer: GraphWriter;
  readonly #projectRoot: string;

  constructor(writer: GraphWriter, projectRoot: string) {
    this.#writer = writer;
    this.#projectRoot = projectRoot;
  }

  ref(address: ModuleAddress, interop?: Interop): NodeRef {
    return this.#entryFor(address, interop).ref;
  }

  /** Has the receiver check that the module has this export, as Node does for an `import` declaration. */
  expectExport(address: ModuleAddress, name: string): void {
    const { node } = this.#entryFor(address);
    if (!node.names?.includes(name)) (node.names ??= []).push(name);
  }

  store(address: ModuleAddress): ModuleAddress {
    if ("file" in address && isLocal(address)) this.localFiles.add(address.file);
    const linked = "specifier" in address && linkedFile(address);
    if (linked) this.localFiles.add(linked);
    return mapPaths(address, (path) => this.relative(path));
  }

  relative(path: string): string {
    return relative(this.#projectRoot, path);
  }

  /** A rank's reply must not make the driver start tsx for modules that it has loaded without. */
  loading(isReply: boolean): Loading | undefined {
    const current = currentCompiler();
    const compiler = this.metCompiledScript && current !== "vite" ? "tsx" : current;
    if (compiler === "strip") return [...this.localFiles].some(isTypeScript) ? { compiler } : undefined;
    if (compiler === undefined || isReply) return undefined;
    const tsconfig = tsconfigFor();
    return { compiler, tsconfig: tsconfig && this.relative(tsconfig) };
  }

  #entryFor(address: ModuleAddress, interop?: Interop) {
    const key = JSON.stringify([address, interop]);
    if (!this.#nodes.has(key)) {
      const node: ModuleNode = { kind: "module", address: this.store(address), interop };
      this.#nodes.set(key, { node, ref: this.#writer.add(node) });
    }
    return this.#nodes.get(key)!;
  }
}

export function isLocal(address: ModuleAddress): address is ModuleAddress & { file: string } {
  return "file" in address && !isInstalled(address.file);
}

export function addressOfFile(file: string, loader: Loader): ModuleAddress {
  const own = ownPath(file);
  return own === undefined ? { file, loader } : { own };
}

/** The file of a workspace's package, which node_modules only links to. */
function linkedFile({
  specifier,
  from,
  loader,
}: Extract<ModuleAddress, { specifier: string }>): string | undefined {
  const file = isForeign(specifier) ? fileOfSpecifier(specifier, from, loader) : undefined;
  return file === undefined || isInstalled(file) ? undefined : file;
}

const isForeign = (specifier: string) => !isBuiltin(specifier) && packageNameOf(specifier) !== packageName;

/** Undefined for a module that would run the user's script again, and for one that no file holds as Node would read it. */
export function resolveModule({ specifier, loader }: ModuleRequest, from: string): ModuleAddress | undefined {
  const nodeLoader = loader === "vite" ? "import" : loader;
  const asWritten = { specifier, from, loader: nodeLoader };
  if (isBuiltin(specifier) || (!isForeign(specifier) && findPackage(packageName, from))) return asWritten;

  const file =
    loader === "vite" && specifier.startsWith("/")
      ? fileOfViteId(specifier, from)
      : fileOfSpecifier(specifier, from, nodeLoader);
  if (file === undefined) return isPath(specifier) || URL.canParse(specifier) ? undefined : asWritten;
  if (loader === "import" && !IMPORTABLE.test(extname(file))) return undefined;
  if (!isPath(specifier) && isInPackage(file, specifier, from)) return asWritten;
  const address = addressOfFile(file, nodeLoader);
  return isLocal(address) && runsEntryScript(file) ? undefined : address;
}

/** The file that this process loads, or else, for an `import()` that only a rank will run, the one that tsx would. */
function fileOfSpecifier(specifier: string, from: string, loader: Loader): string | undefined {
  return (
    (loader === "import" ? resolveImport(specifier, from) : undefined) ??
    resolveRequire(specifier, from) ??
    (isPath(specifier) || isTypeScript(from) ? resolveWithTsx(specifier, from) : undefined)
  );
}

/** An id is a path from Vite's root, which is the working folder or a folder above the importer. */
export function fileOfViteId(id: string, from: string): string | undefined {
  const path = id.replace(/^\/@fs\//, "/").replace(/\?v=\w+$/, "");
  if (!IMPORTABLE.test(extname(path))) return undefined;
  const roots = [process.cwd(), ...ancestors(dirname(from))];
  return roots.map((root) => existingFile(() => join(root, path))).find(Boolean);
}

function runsEntryScript(file: string): boolean {
  const entry = process.argv[1] && resolveRequire(process.argv[1], file);
  if (!entry || isInstalled(entry)) return false;
  return leadsTo(entry, file, (specifier, from) => {
    const imported = isForeign(specifier) ? fileOfSpecifier(specifier, from, "import") : undefined;
    return imported === undefined || isInstalled(imported) ? [] : [imported];
  });
}
