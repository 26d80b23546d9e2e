import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, resolve } from "node:path";
import { packageName } from "../support/system/package.js";
import { modulesFrom } from "./closures/entry-script.js";
import { currentCompiler, tsconfigFor } from "./loader.js";
import { isInstalled, isTypeScript, nearest, ownPath, packageNameOf } from "./project.js";
import { resolveImport, resolveRequire, resolveWithTsx } from "./resolve.js";

function nameIn(manifest: string): string | undefined {
  const { name } = JSON.parse(readFileSync(manifest, "utf8").trim()) as { name?: unknown };
  return typeof name === "string" ? name : undefined;
}

/** Up to the package's own. One without a name, as in a package's dist/esm/, may only set the `type`. */
function manifestsAbove(folder: string): string[] {
  const manifest = nearest("package.json", folder);
  if (manifest === undefined) return [];
  const isLast = manifest === "/package.json" || nameIn(manifest) !== undefined;
  return isLast ? [manifest] : [manifest, ...manifestsAbove(resolve(manifest, "../.."))];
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
 * What another host needs to load these modules from `cwd`, but for installed packages: the modules, the local ones that
 * they import, and the package.json and tsconfig.json files that say how to read them. A package that is only linked
 * into node_modules, as in a workspace, counts as local.
 */
export function withLocalImports(files: readonly string[], cwd: string): string[] {
  const tsconfigs = [...new Set([tsconfigFor(cwd), tsconfigFor()])].filter((file) => file !== undefined);
  const driverCompiles = ["tsx", "vite"].includes(currentCompiler() ?? "");

  /** The text does not show which loader's rules will apply in a rank, so each one's answer is sent. */
  function localImports(specifier: string, from: string): string[] {
    if (isBuiltin(specifier) || packageNameOf(specifier) === packageName) return [];
    const found = [resolveImport(specifier, from), resolveRequire(specifier, from)];
    if (driverCompiles || isTypeScript(from) || files.some(isTypeScript))
      for (const tsconfig of tsconfigs.length > 0 ? tsconfigs : [undefined])
        found.push(resolveWithTsx(specifier, from, tsconfig));
    const isWanted = (file: string) => !ownPath(file) && (!isInstalled(file) || specifier.startsWith("."));
    return found.filter((file) => file !== undefined).filter(isWanted);
  }

  const modules = [...modulesFrom(files, localImports)];
  const folders = [...new Set([cwd, ...modules.map((file) => dirname(file))])];
  const manifests = folders.flatMap(manifestsAbove);
  return [...new Set([...modules, ...manifests, ...withBases(tsconfigs)])];
}

/** The packages that these files belong to, as a name and a folder, so that a host can link them as a workspace does. */
export function packagesAmong(files: readonly string[]): [name: string, folder: string][] {
  return files.flatMap((file) => {
    const name = basename(file) === "package.json" ? nameIn(file) : undefined;
    return name !== undefined && /^(?:@[\w.-]+\/)?\w[\w.-]*$/.test(name) ? [[name, dirname(file)]] : [];
  });
}
