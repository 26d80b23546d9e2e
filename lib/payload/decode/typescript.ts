// Registers tsx, which costs a thread and a compiler, at the first TypeScript file that has to be loaded.
import { ownRequire } from "../../support/system/package.js";
import { ownPath } from "../project.js";

/** In a variable, since a bundler would follow a literal and take in the whole compiler. */
const ESM_API = "tsx/esm/api";
/** False in a process that was started under tsx. */
let ownsHooks = false;
let importHooks: Promise<unknown> | undefined;

export async function enableTypeScriptImports(): Promise<void> {
  enableTypeScriptRequires();
  if (ownsHooks) await (importHooks ??= import(ESM_API).then((api: { register(): void }) => api.register()));
}

export function enableTypeScriptRequires(): void {
  const { extensions } = ownRequire;
  if (".ts" in extensions) return;
  ownsHooks = true;
  const loadAsIs = extensions[".js"];
  (ownRequire("tsx/cjs/api") as { register(): void }).register();
  // tsx would compile a second copy of this package, whose Tensor is not the payload's.
  const compile = extensions[".js"];
  extensions[".js"] = (module, file): unknown => (ownPath(file) ? loadAsIs : compile)(module, file);
}
