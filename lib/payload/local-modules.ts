import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";
import { modulesFrom } from "./closures/entry-script.js";
import { fileOfSpecifier } from "./closures/module-table.js";
import { ancestors, findPackage, isInstalled, ownPath, packageNameOf } from "./project.js";

function localImport(specifier: string, from: string): string | undefined {
  const isPath = /^\.\.?(?:\/|$)/.test(specifier);
  if (!isPath && (isBuiltin(specifier) || findPackage(packageNameOf(specifier), from))) return undefined;
  const file = fileOfSpecifier(specifier, from, isPath);
  return file === undefined || ownPath(file) || (!isPath && isInstalled(file)) ? undefined : file;
}

function nearest(name: string, folder: string): string[] {
  const found = ancestors(folder).find((each) => existsSync(join(each, name)));
  return found ? [join(found, name)] : [];
}

/** tsx refuses a tsconfig.json whose base is missing. */
function withBases(tsconfigs: string[]): string[] {
  const reached = new Set(tsconfigs);
  for (const file of reached) {
    const [bases = ""] = /"extends"\s*:\s*(?:"[^"]*"|\[[^\]]*\])/.exec(readFileSync(file, "utf8")) ?? [];
    for (const [, path] of bases.matchAll(/"(\.[^"]*)"/g)) {
      const base = resolve(dirname(file), path!.endsWith(".json") ? path! : `${path}.json`);
      if (existsSync(base)) reached.add(base);
    }
  }
  return [...reached];
}

/**
 * What another host needs to load these modules from `cwd`, but for packages: the modules, the local ones that they
 * import, and the package.json and tsconfig.json files that say how to read them.
 */
export function withLocalImports(files: readonly string[], cwd: string): string[] {
  const modules = [...modulesFrom(files, localImport)];
  const folders = [...new Set([cwd, ...modules.map((file) => dirname(file))])];
  const manifests = folders.flatMap((folder) => nearest("package.json", folder));
  return [...new Set([...modules, ...manifests, ...withBases(nearest("tsconfig.json", cwd))])];
}
