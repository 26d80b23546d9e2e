import { readFileSync } from "node:fs";

/** Finds imports by their look, in JavaScript and TypeScript alike. A false find only makes more travel than had to. */
const IMPORT =
  /\b(?:(?:import|export)(?!\s+type\b)(?:[^"'`;=(]*\bfrom)?|(?:import|require)\s*\()\s*["']([^"'\n]+)["']/g;

type Resolve = (specifier: string, from: string) => string[];

export function specifiersIn(file: string): string[] {
  if (!/\.[cm]?[jt]sx?$/.test(file)) return [];
  return Array.from(readFileSync(file, "utf8").matchAll(IMPORT), ([, specifier]) => specifier!);
}

/** These files, and then those that they import, directly or not. */
export function* modulesFrom(files: Iterable<string>, resolve: Resolve): Generator<string> {
  const reached = new Set(files);
  for (const from of reached) {
    yield from;
    for (const specifier of specifiersIn(from))
      for (const imported of resolve(specifier, from)) reached.add(imported);
  }
}

/** Whether loading a module of the user's would run the entry script, because it is that script or leads to it. */
export function leadsTo(entry: string, file: string, resolve: Resolve): boolean {
  for (const reached of modulesFrom([file], resolve)) if (reached === entry) return true;
  return false;
}
