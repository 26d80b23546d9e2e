import { existsSync, realpathSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { loadedRoot, packageName } from "../support/system/package.js";
import type { ModuleAddress } from "./format.js";

/** The folder of our compiled modules. */
export const OWN_ROOT = join(loadedRoot, "dist");

export interface ProjectOptions {
  /** What stored paths are relative to. By default, the nearest folder with a package.json. */
  projectRoot?: string;
}

/** A folder, then each folder above it. */
export function ancestors(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder ? [folder] : [folder, ...ancestors(parent)];
}

/** The file of that name in this folder, or in the nearest one above it. */
export function nearest(name: string, folder: string): string | undefined {
  return ancestors(folder)
    .map((each) => join(each, name))
    .find((file) => existsSync(file));
}

export function findProjectRoot(start = process.cwd()): string {
  const manifest = nearest("package.json", resolve(start));
  return manifest ? dirname(manifest) : resolve(start);
}

export function projectRootOf(options: ProjectOptions): string {
  const root = resolve(options.projectRoot ?? findProjectRoot());
  // Node names a module by its real path.
  return existsSync(root) ? realpathSync(root) : root;
}

export function isTypeScript(file: string): boolean {
  return /\.(?:[cm]?ts|[jt]sx)$/.test(file);
}

export function isInstalled(file: string): boolean {
  return file.includes(`${sep}node_modules${sep}`);
}

/** The path of one of our own modules within this package, which is the same wherever that is installed. */
export function ownPath(file: string): string | undefined {
  return file.startsWith(OWN_ROOT + sep) ? relative(OWN_ROOT, file) : undefined;
}

export function packageNameOf(specifier: string): string {
  return specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
}

export function isOurs(address: ModuleAddress): boolean {
  return "own" in address || ("specifier" in address && packageNameOf(address.specifier) === packageName);
}

export function findPackage(name: string, from: string): string | undefined {
  return ancestors(dirname(from))
    .map((folder) => join(folder, "node_modules", name))
    .find((folder) => existsSync(folder));
}

/** Whether the file is in the package that the specifier names. A path of tsconfig.json can take that name for another. */
export function isInPackage(file: string, specifier: string, from: string): boolean {
  const folder = findPackage(packageNameOf(specifier), from);
  return folder !== undefined && file.startsWith(realpathSync(folder) + sep);
}

export function mapPaths(address: ModuleAddress, convert: (path: string) => string): ModuleAddress {
  if ("file" in address) return { ...address, file: convert(address.file) };
  return "from" in address ? { ...address, from: convert(address.from) } : address;
}
