// The README's example in each language that users write, cut to one epoch.
import { transformSync } from "esbuild";
import { readOurs } from "./project.js";

const toJavaScript = (source: string) => transformSync(source, { loader: "ts" }).code;

/** As a person would write it, with require() and no top-level await. */
function toCommonJs(source: string) {
  const body = toJavaScript(source)
    .replaceAll(/^import ({.*}) from (".*");$/gm, "const $1 = require($2);")
    .replace(/^export function (\w+)/m, "exports.$1 = function $1")
    .replace("import.meta.url", "__filename");
  return body.replace(/^const accuracy = await[^]*/m, "(async () => {\n$&})();");
}

const [main, reader] = [readOurs("examples/mnist.ts"), readOurs("examples/read-mnist.ts")];
const short = main.replace(/epochs: \d+/, "epochs: 1");

export const mnistFiles = {
  "esm/package.json": '{ "type": "module" }',
  "esm/mnist.js": toJavaScript(short),
  "esm/read-mnist.js": toJavaScript(reader),
  "commonjs/mnist.js": toCommonJs(short),
  "commonjs/read-mnist.js": toCommonJs(reader),
  "typescript/package.json": '{ "type": "module" }',
  "typescript/mnist.ts": short,
  "typescript/read-mnist.ts": reader,
};

export const mnistArguments = {
  ESM: ["esm/mnist.js"],
  CommonJS: ["commonjs/mnist.js"],
  TypeScript: ["--import", "tsx", "typescript/mnist.ts"],
};

export const nodes = {
  20: process.execPath,
  22: process.env.TORCH_DISTRIBUTOR_TEST_NODE_22 ?? "",
  24: process.env.TORCH_DISTRIBUTOR_TEST_NODE_24 ?? "",
};
