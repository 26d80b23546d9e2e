import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "#lib/support/system/package.js";
import { useSandbox } from "../helpers/sandbox.js";
import { givens } from "./givens.js";

const sandbox = useSandbox();

/** Each one has blank lines put before it, so that an error's line number is that of the page. */
function samplesIn(page: string): string[] {
  return Array.from(page.matchAll(/^( *)```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm), (match) => {
    const [, indent, code] = match;
    const linesBefore = page.slice(0, match.index).split("\n").length;
    return "\n".repeat(linesBefore) + code.replaceAll(new RegExp(`^${indent}`, "gm"), "");
  });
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
    const module = `${name.replace("/", "-")}#${index}`;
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

function typeCheck(pages: Record<string, string>): string {
  for (const [name, page] of Object.entries(pages))
    writeModules(name, [givens[name] ?? "", ...samplesIn(page)]);
  // The README's example imports this.
  cpSync(join(packageRoot, "examples/read-mnist.ts"), sandbox.path("read-mnist.ts"));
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

test("the samples in the README and the docs type-check", () => {
  const paths = ["README.md", ...readdirSync(join(packageRoot, "docs")).map((name) => `docs/${name}`)];
  const names = paths.filter((name) => name.endsWith(".md") && existsSync(join(packageRoot, name)));
  const pages = Object.fromEntries(
    names.map((name) => [name, readFileSync(join(packageRoot, name), "utf8")]),
  );
  expect(typeCheck(pages), "A name that a page takes for granted belongs in test/docs/givens.ts").toBe("");
});

test("a mistake in a sample is found, with its line", () => {
  const fenced = (code: string) => `\`\`\`ts\n${code}\n\`\`\`\n`;
  const page =
    fenced('import { TorchDistributor } from "torch-distributor";') +
    fenced("new TorchDistributor({ ranks: 2 });");
  expect(typeCheck({ "page.md": page })).toMatch(/^page\.md#2\.ts\(5,\d+\).*'ranks' does not exist.*\n$/);
});
