/** Finds the user's own modules that a Python file needs, from its text, since the driver may have no Python. */
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { decodeText, withPlainLineBreaks } from "../../../support/system/text.js";

const NAME = String.raw`[\p{XID_Continue}.]`;
/** At the start of a line, or after `try:` or `;`. A match in a docstring only sends a file too many. */
const STATEMENT = new RegExp(
  String.raw`(?:^|[:;])[ \t]*(?:from[ \t]+(${NAME}+)[ \t]+)?import\b[ \t]*(\([^)]*|[^\n;]*)`,
  "gmu",
);
const CALL = new RegExp(String.raw`\b(?:import_module|__import__)\(\s*["'](${NAME}+)["']`, "gu");
const MODULE_FILE = /\.(py|so)$/;

/** The dotted names that a source imports. `from a import b` gives `a.b`, since `b` may be a module. */
export function importsIn(source: string): string[] {
  const code = withPlainLineBreaks(source).replaceAll(/#.*/g, "").replaceAll("\\\n", " ");
  const stated = Array.from(code.matchAll(STATEMENT)).flatMap(([, from, list]) => {
    const names = list!.split(",").flatMap((item) => /[\p{XID_Continue}.*]+/u.exec(item)?.[0] ?? []);
    return names.map((name) => (from ? `${from.replace(/[^.]$/u, "$&.")}${name}` : name));
  });
  return [...stated, ...Array.from(code.matchAll(CALL), ([, name]) => name!)];
}

/** What cannot be read is not there for Python either. */
function orNothing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const isFile = (path: string) => orNothing(() => statSync(path).isFile()) ?? false;
const namesIn = (folder: string) => orNothing(() => readdirSync(folder)) ?? [];

/** A package goes whole, since frameworks load modules by names in their configs. Its data files do not go. */
function packageFiles(folder: string, above: string[] = []): string[] {
  const real = orNothing(() => realpathSync(folder));
  if (!real || above.includes(real)) return [];
  return namesIn(folder).flatMap((name) => {
    const path = join(folder, name);
    if (MODULE_FILE.test(name)) return path;
    return isFile(join(path, "__init__.py")) ? packageFiles(path, [...above, real]) : [];
  });
}

/** The files that importing a dotted name from `folder` may run. */
function filesOf(dotted: string, folder: string): string[] {
  return dotted.split(".").flatMap((name) => {
    if (name === "") return [];
    const path = join(folder, name);
    folder = path;
    // A folder without __init__.py is also a package, but one that is named `datasets` or `wandb` holds no code.
    return [`${path}.py`, ...(isFile(join(path, "__init__.py")) ? packageFiles(path) : [])];
  });
}

/**
 * The given files, with all that they import, directly or not, from the folders `roots`. `modules` are dotted names to
 * start from too, as `python -m` takes.
 */
export function withPythonImports(files: string[], roots: string[], modules: string[] = []): string[] {
  const found = new Set(files);
  const seen = new Set<string>();
  function addImport(name: string, from: string): void {
    const levels = /^\.*/.exec(name)![0].length;
    for (const folder of levels > 0 ? [join(from, "../".repeat(levels))] : roots) {
      if (seen.has(`${folder}/${name}`)) continue;
      seen.add(`${folder}/${name}`);
      for (const file of filesOf(name, folder)) if (isFile(file)) found.add(file);
    }
  }
  for (const name of modules) addImport(`${name}.__main__`, "");
  for (const file of found) {
    const bytes = file.endsWith(".so") ? undefined : orNothing(() => readFileSync(file));
    for (const name of bytes ? importsIn(decodeText(bytes, file, { fatal: false })) : [])
      addImport(name, file);
  }
  return [...found];
}
