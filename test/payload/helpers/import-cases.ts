/** The imports that tsx, vitest or Node's type stripping read otherwise than plain Node does. */
export interface ImportCase {
  /** The import, and an expression that uses it. */
  head: string;
  use: string;
  /** For a case that only vitest can load. */
  vite?: true;
}

const json = JSON.stringify;
const ts = (value: string) => `const text: string = "${value}"; export { text };`;
const pkg = (name: string, manifest: object, files: Record<string, string>, folder = "node_modules") =>
  Object.fromEntries(
    Object.entries({ "package.json": json({ name, ...manifest }), ...files }).map(([file, text]) => [
      `${folder}/${name}/${file}`,
      text,
    ]),
  );

export const FILES: Record<string, string> = {
  "tsconfig.json": json({ extends: "./tsconfig.base", compilerOptions: { jsxFactory: "h" } }),
  "tsconfig.base.json": json({
    compilerOptions: {
      baseUrl: ".",
      paths: { "@/*": ["./src/*"], shadowed: ["./src/shadow.ts"] },
      useDefineForClassFields: false,
    },
  }),
  "vitest.config.mjs": `export default {
    resolve: { alias: { "~": import.meta.dirname + "/src", "@/": import.meta.dirname + "/src/", shadowed: import.meta.dirname + "/src/shadow.ts" } },
    ssr: { resolve: { conditions: ["source"] } },
    define: { __RATE__: "0.25" },
    plugins: [{
      name: "plugin",
      resolveId: (id) => (id === "virtual:rate" ? "\\0rate" : undefined),
      load: (id) => (id === "\\0rate" ? "export default 0.75" : undefined),
      transform: (text, id) => (id.endsWith(".yaml") ? "export default " + JSON.stringify(text) : undefined),
    }],
    test: { server: { deps: { external: [/\\/dist\\//] } }, testTimeout: 600_000 },
  };`,
  "src/config.json": '{ "lr": 0.5, "nested": { "n": 2 } }',
  "src/defaulted.json": '{ "default": 1, "other": 2 }',
  "src/list.json": "[1, 2]",
  "src/notes.txt": "some notes",
  "src/rates.yaml": "lr: 3",
  "src/plain.ts": ts("plain"),
  "src/shadow.ts": ts("the project's"),
  "src/modern.mts": ts("mts"),
  "src/classic.cts": 'const text: string = "cts"; module.exports = { text };',
  "src/compiled.cts": 'export const text: string = "cts"; export default "its default";',
  "src/view.tsx":
    "/** @jsxRuntime classic @jsx h */ const h = (tag: string) => tag; export const text = <main />;",
  "src/folder/index.ts": ts("folder"),
  "src/scripts/index.js": 'export const text = "scripts";',
  "src/twin.ts": ts("twin.ts"),
  "src/twin.js": 'export const text = "twin.js";',
  "src/script.js": 'export const text = "script";',
  "src/bridge.mjs": 'export { text } from "./modern.mts";',
  "src/defaults.ts": 'export default { text: "default" }; export const named: number = 1;',
  "src/stars.ts": 'export * from "./plain.ts"; export * as inner from "./modern.mts";',
  "src/kinds.ts": "export enum Kind { Big = 9 }",
  "src/fields.ts": "export class Holder { lr?: number; }",
  "src/awaits.ts": 'export const text: string = await Promise.resolve("awaited");',
  "src/here.ts": 'export const text: string = __dirname.split("/").at(-1)!;',
  "src/local.cjs": 'Object.assign(module.exports, { text: "assigned" });',
  "src/parts/a.ts": ts("a"),
  ...pkg("shadowed", { type: "module" }, { "index.js": 'export const text = "the package\'s";' }),
  ...pkg("unlexable", {}, { "index.js": 'Object.assign(module.exports, { text: "assigned" });' }),
  ...pkg(
    "transpiled",
    {},
    { "index.js": 'exports.__esModule = true; exports.default = "inner"; exports.text = "named";' },
  ),
  ...pkg("data", {}, { "values.json": '{ "lr": 0.125 }', "deep/file.js": 'exports.text = "deep";' }),
  ...pkg(
    "dual",
    { exports: { import: "./a.mjs", require: "./b.cjs" } },
    { "a.mjs": 'export const text = "import";', "b.cjs": 'exports.text = "require";' },
  ),
  ...pkg("import-only", { exports: { import: "./a.mjs" } }, { "a.mjs": 'export const text = "import";' }),
  ...pkg(
    "@acme/source",
    { type: "module", exports: { ".": "./index.ts", "./sub": "./sub.ts" } },
    { "index.ts": 'export { text } from "./sub.ts";', "sub.ts": ts("workspace") },
    "packages",
  ),
  ...pkg("@acme/main", { main: "src/index.ts" }, { "src/index.ts": ts("main") }, "packages"),
  ...pkg(
    "@acme/conditional",
    { type: "module", exports: { source: "./index.ts", default: "./stale.js" } },
    { "index.ts": ts("source"), "stale.js": 'export const text = "stale";' },
    "packages",
  ),
};

export const LINKS = Object.fromEntries(
  ["source", "main", "conditional"].map((name) => [`node_modules/@acme/${name}`, `packages/@acme/${name}`]),
);

export const MANIFEST = {
  name: "project",
  exports: { "./self": "./src/plain.ts" },
  imports: {
    "#src/*": "./src/*",
    "#either": { import: "./src/modern.mts", require: "./src/classic.cts" },
    "#chosen": { source: "./src/plain.ts", default: "./src/twin.js" },
  },
};

const text = (from: string): ImportCase => ({ head: `import { text } from "${from}"`, use: "text" });
const whole = (from: string, attributes = ""): ImportCase => ({
  head: `import whole from "${from}" ${attributes}`,
  use: "whole",
});
const all = (from: string, use: string): ImportCase => ({ head: `import * as all from "${from}"`, use });
const later = (expression: string): ImportCase => ({ head: "", use: expression });
const vite = (each: ImportCase): ImportCase => ({ ...each, vite: true });

export const CASES = {
  jsonNamed: { head: 'import { lr, nested } from "./config.json"', use: "[lr, nested]" },
  jsonNamespace: all("./config.json", "[all.lr, all.default]"),
  jsonDefault: whole("./config.json"),
  jsonAttribute: whole("./config.json", 'with { type: "json" }'),
  jsonWithDefaultKey: whole("./defaulted.json"),
  jsonArray: whole("./list.json"),
  jsonOfPackage: { head: 'import { lr } from "data/values.json"', use: "lr" },
  jsonLater: later('(await import("./config.json")).lr'),
  jsonLaterAttribute: later('(await import("./config.json", { with: { type: "json" } })).default'),
  tsExtension: text("./plain.ts"),
  jsForTs: text("./plain.js"),
  mjsForMts: text("./modern.mjs"),
  jsForTsx: text("./view.js"),
  jsBesideTs: text("./twin.js"),
  bareTwin: text("./twin"),
  noExtension: text("./plain"),
  noExtensionJs: text("./script"),
  noExtensionInPackage: text("data/deep/file"),
  folder: text("./folder"),
  folderJs: text("./scripts"),
  folderLater: later('(await import("./folder")).text'),
  computedLater: later('(await import(["./pl", "ain.ts"].join(""))).text'),
  query: text("./plain.ts?again"),
  cts: whole("./classic.cts"),
  ctsNamed: text("./compiled.cts"),
  ctsDefault: whole("./compiled.cts"),
  ctsNamespace: all("./compiled.cts", "[all.text, all.default]"),
  ctsLater: later('(await import("./compiled.cts")).default'),
  jsThatImportsTs: text("./bridge.mjs"),
  defaultExport: whole("./defaults.ts"),
  defaultLater: later('(await import("./defaults.ts")).default'),
  stars: all("./stars.ts", "[all.text, all.inner.text]"),
  enumeration: { head: 'import { Kind } from "./kinds.ts"', use: "Kind.Big" },
  classFields: { head: 'import { Holder } from "./fields.ts"', use: "Object.keys(new Holder())" },
  topLevelAwait: text("./awaits.ts"),
  dirname: text("./here.ts"),
  localCommonJs: text("./local.cjs"),
  paths: text("@/plain"),
  pathsFolder: text("@/folder"),
  pathsJson: { head: 'import { lr } from "@/config.json"', use: "lr" },
  pathsOverPackage: text("shadowed"),
  pathsLater: later('(await import("@/plain")).text'),
  baseUrl: text("src/plain"),
  hashImport: text("#src/plain.ts"),
  hashJsForTs: text("#src/plain.js"),
  hashEither: text("#either"),
  hashCondition: text("#chosen"),
  ownName: text("project/self"),
  unlexableNamed: text("unlexable"),
  unlexableNamespace: all("unlexable", "all.text ?? null"),
  transpiledDefault: whole("transpiled"),
  transpiledNamed: text("transpiled"),
  transpiledLater: later('(await import("transpiled")).default'),
  dual: text("dual"),
  importOnly: text("import-only"),
  workspace: text("@acme/source"),
  workspaceSubpath: text("@acme/source/sub"),
  workspaceMain: text("@acme/main"),
  workspaceCondition: text("@acme/conditional"),
  workspaceLater: later('(await import("@acme/source")).text'),
  alias: vite(text("~/plain")),
  raw: vite(whole("./notes.txt?raw")),
  rawSource: vite(whole("./plain.ts?raw")),
  asset: vite(whole("./notes.txt")),
  plugin: vite(whole("./rates.yaml")),
  virtual: vite(whole("virtual:rate")),
  define: vite(later('typeof __RATE__ === "number" ? __RATE__ : "absent"')),
  env: vite(later('import.meta.env?.MODE ?? "absent"')),
  glob: vite(later('Object.values(import.meta.glob("./parts/*.ts", { eager: true })).map((m) => m.text)')),
} satisfies Record<string, ImportCase>;
