import { spawnSync } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "#lib/support/system/package.js";
import { useSandbox } from "../helpers/sandbox.js";
import { givens, givensOfComments } from "./givens.js";
import { allPages, filesIn, readPage } from "./pages.js";

const sandbox = useSandbox();

/** Each one has blank lines put before it, so that an error's line number is that of the page. */
function samplesIn(page: string): string[] {
  return Array.from(page.matchAll(/^( *)```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm), (match) => {
    const [, indent, code] = match;
    const linesBefore = page.slice(0, match.index).split("\n").length;
    return "\n".repeat(linesBefore) + code.replaceAll(new RegExp(`^${indent}`, "gm"), "");
  });
}

/** The `@example`s in a source file's doc comments, each in a block of its own, and on the lines that it has there. */
function examplesIn(source: string): string {
  let isInExample = false;
  const lines = source.split("\n").map((line) => {
    const closes = isInExample && /^ *\*(?:\/| @)/.test(line);
    const opens = /^ *\* @example\b/.test(line);
    const code = isInExample && !closes ? line.replace("*", " ") : "";
    isInExample = opens || (isInExample && !closes);
    return (closes ? "}" : "") + (opens ? "{" : "") + code;
  });
  return lines.join("\n");
}

function topLevelNames(code: string): string[] {
  const imported = /^import (?:type )?([^"]*) from /gm;
  const declared =
    /^(?:export |declare |async |await )*(?:const|let|using|function|class|interface|type) ({[^}]*}|\[.*?\]|\w+)/gm;
  const lists = [...code.matchAll(imported), ...code.matchAll(declared)].map(([, list]) => list);
  return lists.flatMap((list) => list.match(/\w+(?=\s*(?:[,}\]]|$))/g) ?? []);
}

/** Writes each sample as a module that sees the names of those above it on the page, unless it has its own. */
function writeModules(name: string, samples: string[]): void {
  const homes = new Map<string, string>();
  for (const [index, code] of samples.entries()) {
    const module = `${name.replaceAll("/", "-")}#${index}`;
    const own = topLevelNames(code);
    const inherited = [...homes].filter(([each]) => !own.includes(each));
    const links = [
      ...inherited.map(([each, home]) => `import { $${each} as ${each} } from "./${home}.js";`),
      `export { ${[...new Set(own)].map((each) => `${each} as $${each}`).join(", ")} };`,
    ];
    sandbox.write(`${module}.ts`, [code, ...links].join("\n"));
    for (const each of own) homes.set(each, module);
  }
}

/** `files` has the text of pages and of source files, by path. Gives tsc's errors. */
function typeCheck(files: Record<string, string>): string {
  for (const [name, text] of Object.entries(files)) {
    if (name.endsWith(".ts")) writeModules(name, [givensOfComments, examplesIn(text)]);
    else writeModules(name, [givens[name] ?? "", ...samplesIn(text)]);
  }
  // The tutorial's listings import each other.
  for (const [name, code] of Object.entries(filesIn(readPage("docs/tutorial.md")))) sandbox.write(name, code);
  for (const name of ["@types", "sharp"])
    symlinkSync(join(packageRoot, "node_modules", name), sandbox.path("node_modules", name));
  const compilerOptions = {
    module: "nodenext",
    lib: ["es2023", "esnext.disposable"],
    types: ["node"],
    strict: true,
    skipLibCheck: true,
    noEmit: true,
  };
  sandbox.write("tsconfig.json", JSON.stringify({ compilerOptions }));
  const tsc = join(packageRoot, "node_modules/.bin/tsc");
  const { status, stdout } = spawnSync(tsc, ["--pretty", "false"], { cwd: sandbox.folder, encoding: "utf8" });
  return status === 0 ? "" : stdout || `tsc ended with ${status}`;
}

test("the samples in the manual and in doc comments type-check", () => {
  const sources = readdirSync(join(packageRoot, "lib"), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => [`lib/${name}`, readPage(`lib/${name}`)])
    .filter(([, source]) => source.includes("@example"));
  expect(sources).not.toEqual([]);
  const errors = typeCheck({ ...allPages(), ...Object.fromEntries(sources) });
  expect(errors, "A name that a sample takes for granted belongs in test/docs/givens.ts").toBe("");
});

test("a mistake in a sample is found, with its line", () => {
  const fenced = (code: string) => `\`\`\`ts\n${code}\n\`\`\`\n`;
  const page =
    fenced('import { TorchDistributor } from "torch-distributor";') +
    fenced("new TorchDistributor({ ranks: 2 });");
  const source = "/**\n * @example\n * await initProcessGroup({ size: 2 });\n */";
  expect(typeCheck({ "page.md": page, "source.ts": source }).trimEnd().split("\n")).toEqual([
    expect.stringMatching(/^page\.md#2\.ts\(5,\d+\).*'ranks' does not exist/),
    expect.stringMatching(/^source\.ts#1\.ts\(3,\d+\).*'size' does not exist/),
  ]);
});
