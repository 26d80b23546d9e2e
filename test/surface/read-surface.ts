// What users can name: each export of each entry, and each flag of each subcommand.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { packageRoot } from "#lib/support/system/package.js";

const manifest = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));

/** Read from the declarations, since a type leaves nothing to import. A namespace's members are as in "nn.Linear". */
function exportsOf(module: string): string[] {
  const text = readFileSync(module.replace(/\.js$/, ".d.ts"), "utf8");
  const from = (specifier: string) => exportsOf(join(dirname(module), specifier));
  return (text.match(/^export (?:(?:type )?{[^}]*}|.*)/gm) ?? []).flatMap((statement) => {
    const [, namespace, specifier] = /^export (?:type )?\*(?: as (\w+))? from "(.*)"/.exec(statement) ?? [];
    if (specifier) return namespace ? from(specifier).map((name) => `${namespace}.${name}`) : from(specifier);
    if (/^export (type )?{/.test(statement)) return statement.match(/[\w$]+(?=\s*[,}])/g) ?? [];
    const declared = /^export (?:declare )?(?:abstract )?\w+ ([\w$]+)/.exec(statement);
    if (!declared) throw new Error(`${module} has an export that this reader does not know: ${statement}`);
    return declared[1];
  });
}

async function helpOf(...command: string[]): Promise<string> {
  const cli = join(packageRoot, manifest.bin[manifest.name]);
  return (await promisify(execFile)(process.execPath, [cli, ...command, "--help"])).stdout;
}

const flagsIn = (help: string) =>
  (help.match(/^ {2}-\S+( -\S+)*/gm) ?? []).flatMap((flags) => flags.match(/-[\w-]+/g));

export async function readSurface(): Promise<Record<string, string[]>> {
  const parts: [string, string[]][] = [];
  for (const [entry, module] of Object.entries<string>(manifest.exports)) {
    if (module.endsWith(".js"))
      parts.push([`import ${join(manifest.name, entry)}`, exportsOf(join(packageRoot, module))]);
  }
  const help = await helpOf();
  parts.push([manifest.name, flagsIn(help)]);
  for (const name of help.split("Commands:")[1].match(/(?<=^ {2})(?!help)\w\S*/gm)) {
    parts.push([`${manifest.name} ${name}`, flagsIn(await helpOf(name))]);
  }
  return Object.fromEntries(parts.map(([part, names]) => [part, [...new Set(names)].toSorted()]));
}
