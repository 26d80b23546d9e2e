/** Which file a specifier means, by the loaders' own rules. Each gives undefined where it finds no file. */
import { realpathSync, statSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { dirname, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ownRequire } from "../support/system/package.js";
import { tsconfigFor, withTsconfig } from "./loader.js";

type ModuleInternals = Module & { _compile(source: string, file: string, format?: string): void };
type TsxApi = typeof import("tsx/cjs/api");

export const isPath = (specifier: string): boolean => /^(?:\.\.?(?:\/|$)|\/|file:)/.test(specifier);

/** The file's real path, as Node names a module. */
export function existingFile(find: () => string): string | undefined {
  try {
    const path = find();
    return statSync(path).isFile() ? realpathSync(path) : undefined;
  } catch {
    return undefined;
  }
}

/** Runs text as a module at that path, and gives its exports. No file is read. */
export function evaluateAt(file: string, source: string, format?: "module"): unknown {
  const module = new Module(file) as ModuleInternals;
  module._compile(source, file, format);
  return module.exports;
}

const resolvers = new Map<string, ImportMeta["resolve"]>();

/**
 * As `import` would in this process, with its hooks and conditions. `import.meta.resolve()` takes no parent without a
 * flag, so we get the one of a stand-in module beside `from`. It has the same extension, which matters to tsx.
 */
export function resolveImport(specifier: string, from: string): string | undefined {
  const standIn = join(dirname(from), `torch-distributor-resolver${extname(from)}`);
  return existingFile(() => {
    if (!resolvers.has(standIn)) {
      const exports = evaluateAt(standIn, "export const { resolve } = import.meta;", "module");
      resolvers.set(standIn, (exports as ImportMeta).resolve.bind(undefined));
    }
    return fileURLToPath(resolvers.get(standIn)!(specifier));
  });
}

/** As `require()` would in this process. */
export function resolveRequire(specifier: string, from: string): string | undefined {
  return existingFile(() => createRequire(from).resolve(specifier).replace(/\?.*/, ""));
}

/** As `require()` would in a rank that has started tsx: with `paths`, folders, and .ts for .js. */
export function resolveWithTsx(
  specifier: string,
  from: string,
  tsconfig = tsconfigFor(),
): string | undefined {
  return existingFile(() => {
    const { register } = ownRequire("tsx/cjs/api") as TsxApi;
    const scoped = withTsconfig(tsconfig, () => register({ namespace: "torch-distributor" }));
    try {
      return scoped.resolve(specifier, from).replace(/\?.*/, "");
    } finally {
      scoped.unregister();
    }
  });
}
