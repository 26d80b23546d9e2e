// Writes lib/torch/generated/ from libtorch's schemas. With --check, fails if what is there is stale.

import { readFileSync, writeFileSync } from "node:fs";
import { camelCase } from "#lib/torch/dispatch/signature.js";
import { functions, methods, namespaces } from "./catalog.js";
import { callSignatures } from "./declarations.js";

const vocabulary =
  /\b(Args|Device|DType|Factory|Generator|Ints?|MemoryFormat|NamedTuple|Scalar|Spread|Tensor)\b/g;

function withHeader(body: string, inScope = ""): string {
  const types = [...new Set(body.match(vocabulary))].filter((type) => type !== inScope).sort();
  return `// Written by \`npm run generate\`. Do not edit.\nimport type { ${types.join(", ")} } from "../types.js";\n${body}\n`;
}

function functionsFile(names: string[], prefix = ""): string {
  const lines = names.map((name) => {
    const declaration = `: { ${callSignatures(prefix + name, false).join("; ")} } = op("${prefix}${name}");`;
    if (name === "var") return `const variance${declaration}\nexport { variance as var };`;
    return `export const ${camelCase(name)}${declaration}`;
  });
  return withHeader(`import { publicOperator as op } from "../dispatch/operator.js";\n\n${lines.join("\n")}`);
}

function methodsFile(): string {
  const lines = methods.map((name) =>
    callSignatures(name, true)
      .map((signature) => `${camelCase(name)}${signature};`)
      .join(" "),
  );
  const list = `export const methodNames = "${methods.join(" ")}".split(" ");`;
  const members = `declare module "../tensor.js" { interface Tensor {\n${lines.join("\n")}\n} }`;
  return withHeader(`\n${list}\n\n${members}`, "Tensor");
}

const files = new Map([
  ["functions", functionsFile(functions)],
  ["methods", methodsFile()],
  ...Object.entries(namespaces).map(([name, names]) => [name, functionsFile(names, `${name}_`)] as const),
]);

for (const [name, text] of files) {
  const path = `lib/torch/generated/${name}.ts`;
  const url = new URL(`../../${path}`, import.meta.url);
  if (!process.argv.includes("--check")) writeFileSync(url, text);
  else if (readFileSync(url, "utf8") !== text) {
    console.error(`${path} is stale. Run \`npm run generate\`.`);
    process.exitCode = 1;
  }
}
