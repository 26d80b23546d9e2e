import { readFileSync } from "node:fs";

/** Finds imports by their look, in JavaScript and TypeScript alike. A false find only makes more travel than had to. */
const IMPORT =
  /\b(?:(?:import|export)(?!\s+type\b)(?:[^"'`;=(]*\bfrom)?|(?:import|require)\s*\()\s*["']([^"'\n]+)["']/g;

type Resolve = (specifier: string, from: string) => string | undefined;

/** These files, and then those that they import, directly or not. */
export function* modulesFrom(files: Iterable<string>, resolve: Resolve): Generator<string> {
  const reached = new Set(files);
  for (const from of reached) {
    yield from;
    if (!/\.[cm]?[jt]sx?$/.test(from)) continue;
    for (const [, specifier] of readFileSync(from, "utf8").matchAll(IMPORT)) {
      const imported = resolve(specifier!, from);
      if (imported !== undefined) reached.add(imported);
    }
  }
}

/** Whether loading a module of the user's would run the entry script, because it is that script or leads to it. */
export function leadsTo(entry: string, file: string, resolve: Resolve): boolean {
  const ifRelative: Resolve = (specifier, from) =>
    specifier.startsWith(".") ? resolve(specifier, from) : undefined;
  for (const reached of modulesFrom([file], ifRelative)) if (reached === entry) return true;
  return false;
}
