// Registers tsx, which costs a thread and a compiler, at the first module that needs it.
import { existsSync } from "node:fs";
import { ownRequire } from "../../support/system/package.js";
import { withTsconfig } from "../loader.js";
import { ownPath } from "../project.js";

/** In a variable, since a bundler would follow a literal and take in the whole compiler. */
const ESM_API = "tsx/esm/api";
/** False in a process that was started under tsx. */
let ownsHooks = false;
let importHooks: Promise<unknown> | undefined;
let tsconfig: string | undefined;

/** Has tsx read the driver's tsconfig.json, in place of the one that it would find from this process's folder. */
export function useTsconfig(path: string): void {
  if (existsSync(path)) tsconfig = path;
}

export async function enableTypeScriptImports(): Promise<void> {
  enableTypeScriptRequires();
  if (!ownsHooks) return;
  await (importHooks ??= import(ESM_API).then((api: typeof import("tsx/esm/api")) =>
    api.register({ tsconfig }),
  ));
}

export function enableTypeScriptRequires(): void {
  const { extensions } = ownRequire;
  if (".ts" in extensions) return;
  ownsHooks = true;
  const loadAsIs = extensions[".js"];
  withTsconfig(tsconfig, () => (ownRequire("tsx/cjs/api") as typeof import("tsx/cjs/api")).register());
  // tsx would compile a second copy of this package, whose Tensor is not the payload's.
  const compile = extensions[".js"];
  extensions[".js"] = (module, file): unknown => (ownPath(file) ? loadAsIs : compile)(module, file);
}
