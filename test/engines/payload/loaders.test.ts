import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ELSEWHERE, Project, TSX, VITEST, VITEST_CONFIG } from "../../payload/helpers/project.js";

const PACKAGES = {
  "node_modules/modern/package.json":
    '{ "type": "module", "exports": { "import": "./index.js", "require": "./index.js" } }',
  "node_modules/modern/index.js": 'export * from "./shapes.js";',
  "node_modules/modern/shapes.js": `
    const handle = Promise.resolve();
    export class Square { constructor(side) { this.side = side; } area() { return handle && this.side ** 2; } }`,
  "node_modules/classic/index.js": `
    const handle = Promise.resolve();
    module.exports = (text) => handle && text.toUpperCase();`,
  "local.cjs": "exports.pid = process.pid; exports.double = (x) => 2 * x;",
  "typed.ts": "export enum Size { Big = 9 } export const triple = (x: number): number => 3 * x;",
};

const IMPORTS = `
  import { appendFileSync } from "node:fs"; import path from "node:path"; import * as modern from "modern";
  import shout from "classic"; import { double, pid } from "./local.cjs"; import { elsewhere } from ${ELSEWHERE};`;
const REQUIRES = `
  const { appendFileSync } = require("node:fs"), path = require("path"), modern = require("modern");
  const shout = require("classic"), { double, pid } = require("./local.cjs"), { elsewhere } = require(${ELSEWHERE});`;

// A statement to a line, as the REPL takes them.
const BODY = `
appendFileSync("runs.log", "x");
const { Square } = modern, scale = 10;
var offset = 1;
let calls = 0;
function fib(n) { calls++; return n < 2 ? n : fib(n - 1) + fib(n - 2); }
class Shape { static count = 0; constructor(name) { this.name = name; Shape.count++; } get label() { return shout(this.name); } }
class Tile extends Shape { constructor() { super("tile"); this.square = new Square(3); } get label() { return super.label + "!"; } }
async function train(tile) {
  const os = await import("node:os"), local = await import("./local.cjs");
  return {
    made: new Tile(), fib: fib(5) * scale + offset, calls, label: tile.label, area: tile.square.area(), count: Shape.count,
    classes: tile instanceof Shape && tile.square instanceof modern.Square, joined: path.join("a", "b"),
    doubled: double(2) + local.double(1), eol: os.EOL, fresh: pid === process.pid, more: more(),
  };
}
void elsewhere(train, new Tile()).then(({ made, ...rest }) => console.log("result" + ":", JSON.stringify({
  ...rest, own: made instanceof Tile && made.square instanceof Square })));
`;
const PLAIN = "const more = () => 27;";
const TYPED =
  'import { Size, triple } from "./typed.js"; enum Mode { On = 1 } const more = (): number => triple(Size.Big) * Mode.On;';

const expected = {
  fib: 51,
  calls: 15,
  label: "TILE!",
  area: 9,
  count: 2,
  classes: true,
  joined: "a/b",
  doubled: 6,
  eol: "\n",
  fresh: true,
  more: 27,
  own: true,
};

describe("a callable runs elsewhere, and its script runs once", () => {
  test.each([
    ["an ES module", "main.mjs", IMPORTS + PLAIN, []],
    ["CommonJS", "main.cjs", REQUIRES + PLAIN, []],
    ["TypeScript as ESM under tsx", "main.mts", IMPORTS + TYPED, [TSX]],
    ["TypeScript as CommonJS under tsx", "main.ts", IMPORTS + TYPED, [TSX]],
  ])("from %s", async (_, file, head, runner) => {
    using project = new Project({ ...PACKAGES, [file]: head + BODY });
    expect(await project.node([...runner, file])).toEqual(expected);
    expect(readFileSync(join(project.root, "runs.log"), "utf8")).toBe("x");
  });

  test("from a file with a BOM, a shebang and CRLF", async () => {
    const text = `\uFEFF${IMPORTS}${PLAIN}${BODY}`.replaceAll("\n", "\r\n");
    using project = new Project({
      ...PACKAGES,
      "bom.mjs": text,
      "bin.mjs": text.replace("\uFEFF", "#!/usr/bin/env node"),
    });
    expect(await project.node(["bom.mjs"])).toEqual(expected);
    expect(await project.node(["bin.mjs"])).toEqual(expected);
  });

  test.each([
    ["node -e", ["-e", REQUIRES + PLAIN + BODY]],
    ["node -e as an ES module", ["--input-type=module", "-e", IMPORTS + PLAIN + BODY]],
  ])("from %s", async (_, args) => {
    using project = new Project(PACKAGES);
    expect(await project.node(args)).toEqual(expected);
  });

  test("from the REPL, where each line is a script of its own", async () => {
    using project = new Project(PACKAGES);
    // `path` is one of the REPL's own globals.
    const head = REQUIRES.replace('path = require("path"), ', "");
    // An earlier line does not show that `pid` was imported, so it goes by value.
    expect(await project.node(["-i"], { input: head + PLAIN + BODY })).toEqual({ ...expected, fresh: false });
  });
});

test.each([
  ["main.mjs", []],
  ["main.mts", [TSX]],
  ["main.ts", [TSX]],
])("a stack trace names the line in %s", async (file, runner) => {
  const lines = [
    `import { elsewhere } from ${ELSEWHERE};`,
    "class Trainer {",
    "  static defaults = {",
    "    lr: 1,",
    "  };",
    "",
    "  step() {",
    '    throw new RangeError("diverged");',
    "  }",
    "}",
    "function train() {",
    "  // A comment, which the compiler drops.",
    "  const trainer = new Trainer();",
    "  trainer.step();",
    "}",
    'elsewhere(train).catch((error) => console.log("result:", JSON.stringify(error.stack)));',
  ];
  using project = new Project({ [file]: lines.join("\n") });
  expect((await project.node([...runner, file])).split("\n").slice(0, 3)).toEqual([
    "RangeError: diverged",
    `    at Trainer.step (${project.root}/${file}:8:11)`,
    `    at train (${project.root}/${file}:14:11)`,
  ]);
});

test.each([
  ["tsx", [TSX, "main.test.ts"]],
  ["vitest", [VITEST, "run", "--globals"]],
])(
  "under %s, a stack trace names the line within a long statement, and after a short object",
  async (_, args) => {
    const lines = [
      `import { elsewhere } from ${ELSEWHERE};`,
      "function train() {",
      "  const settings = { lr: 1, betas: [{ a: 1, b: 2 }, { a: 3, b: 4 }], tag: `${1},${2}}` };",
      "  const fail = (): never => { throw new RangeError(settings.tag); };",
      "  return (",
      "    [1, 2]",
      "      .filter(Boolean)",
      "      .map(() =>",
      "        fail(),",
      "      )",
      "  );",
      "}",
      'const main = () => elsewhere(train).catch((error) => console.log("result:", JSON.stringify(error.stack)));',
      'globalThis.test ? test("it", main) : main();',
    ];
    using project = new Project({ "main.test.ts": lines.join("\n"), "vitest.config.mjs": VITEST_CONFIG });
    const stack: string = await project.node(args);
    expect(stack).toMatch(/^RangeError: 1,2}\n/);
    expect(stack.match(/(?<=main.test.ts:)\d+:\d+/g)).toEqual(["4:37", "9:9", "8:8"]);
  },
);

test.each([
  ["main.mjs", [], "throw new RangeError('at once');"],
  ["main.mts", [TSX], "setTimeout(() => { throw new RangeError('later'); }); await new Promise(() => {});"],
])("a failed rank quotes the user's own line of %s", async (file, runner, body) => {
  const line = `const job = distributor.run(async () => { await import('node:os'); ${body} });`;
  using project = new Project({
    [file]: `import { TorchDistributor } from "torch-distributor";
      const distributor = new TorchDistributor({ stdio: "silent" }), lines = [];
      distributor.on("log", ({ line }) => lines.push(line));\n${line}
      await job.catch((error) => console.log("result:", JSON.stringify([error.message, ...lines])));`,
  });
  const [message, ...printed] = await project.node([...runner, file]);
  expect(message).toContain("RangeError");
  expect(printed.slice(0, 2)).toEqual([`${project.root}/${file}:4`, line]);
  expect(printed.join("\n")).not.toContain("__travel");
});
