import { readFileSync } from "node:fs";

/** Finds relative imports by their look, in JavaScript and TypeScript alike. A false find only makes a value go by value. */
const RELATIVE_IMPORT =
  /\b(?:(?:import|export)(?!\s+type\b)(?:[^"'`;=(]*\bfrom)?|(?:import|require)\s*\()\s*["'](\.[^"'\n]*)["']/g;

/** Whether loading a module of the user's would run the entry script, because it is that script or leads to it. */
export function leadsTo(
  entry: string,
  file: string,
  resolve: (specifier: string, from: string) => string | undefined,
): boolean {
  const reached = new Set([file]);
  for (const from of reached) {
    if (from === entry) return true;
    if (!/\.[cm]?[jt]sx?$/.test(from)) continue;
    for (const [, specifier] of readFileSync(from, "utf8").matchAll(RELATIVE_IMPORT)) {
      const imported = resolve(specifier!, from);
      if (imported !== undefined) reached.add(imported);
    }
  }
  return false;
}
