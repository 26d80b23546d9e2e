import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runPacked } from "./helpers/elsewhere.mjs";
import { ELSEWHERE, Project, TSX } from "./helpers/project.js";

const PAYLOAD = JSON.stringify(join(import.meta.dirname, "../../dist/payload/index.js"));
const print = (expression: string) => `console.log("result:", JSON.stringify(${expression}));`;

describe("on another host", () => {
  const host = (name: string, nest = "") => ({
    [`node_modules/${nest}shapes/index.js`]: `exports.Box = class { host() { return "${name}"; } };`,
    "node_modules/maker/index.js": 'exports.make = () => new (require("shapes").Box)();',
    "node_modules/greeter/index.js": `exports.host = "${name}";`,
    "src/local.mjs": `export const folder = "${name}";`,
  });

  test("paths are the project's there, packages are those installed there, and what is missing is named", async () => {
    using driver = new Project({
      ...host("driver", "maker/node_modules/"),
      "src/main.mjs": `
        import { writeFileSync } from "node:fs"; import { host } from "greeter"; import { make } from "maker";
        import { folder } from "./local.mjs"; import { pack } from ${PAYLOAD};
        const { chunks, localFiles } = pack({ callable: (box) => [host, folder, box.host(), import.meta.dirname], args: [make()] });
        writeFileSync("payload", Buffer.concat(chunks));
        ${print("localFiles")}`,
    });
    expect(await driver.node(["src/main.mjs"])).toEqual([join(driver.root, "src/local.mjs")]);
    const payload = readFileSync(join(driver.root, "payload"));
    expect(payload.includes(driver.root)).toBe(false);

    using worker = new Project(host("worker"));
    const run = () => runPacked({ chunks: [payload] }, { projectRoot: worker.root });
    expect(await run()).toEqual(["worker", "worker", "worker", join(worker.root, "src")]);

    rmSync(join(worker.root, "src/local.mjs"));
    await expect(run()).rejects.toThrow(/local\.mjs, which is not on this host.*"files" option/);
    rmSync(join(worker.root, "node_modules/greeter"), { recursive: true });
    await expect(run()).rejects.toThrow(
      'the package "greeter", which is not installed on this host. Run "npm install greeter"',
    );
  });
});

test("imports stay live, and JSON, #imports and index files are found", async () => {
  using project = new Project({
    "package.json": '{ "imports": { "#state": "./state.mjs" } }',
    "state.mjs": "export let count = 0; export const bump = () => count++;",
    "config.json": '{ "lr": 0.5 }',
    "lib/index.js": "module.exports = __filename;",
    "main.mjs": `
      import { createRequire } from "node:module"; import { count, bump } from "#state";
      import config from "./config.json" with { type: "json" }; import { elsewhere } from ${ELSEWHERE};
      const require = createRequire(import.meta.url);
      bump(); bump();
      ${print('await elsewhere(() => (bump(), { count, lr: config.lr, lib: require("./lib") }))')}`,
  });
  expect(await project.node(["main.mjs"])).toEqual({
    count: 1,
    lr: 0.5,
    lib: join(project.root, "lib/index.js"),
  });
});

test("the paths of tsconfig.json are followed", async () => {
  using project = new Project({
    "package.json": '{ "type": "module" }',
    "tsconfig.json": '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }',
    "src/pid.ts": "export const pid: number = process.pid;",
    "main.ts": `
      import { pid } from "@/pid"; import { elsewhere } from ${ELSEWHERE};
      ${print("await elsewhere(() => pid === process.pid)")}`,
  });
  expect(await project.node([TSX, "main.ts"])).toBe(true);
});

test("a module that imports the running script goes by value, so that the script runs once", async () => {
  using project = new Project({
    "helper.mjs": 'import { scale } from "./bridge.mjs"; export const scaled = (x) => x * scale;',
    "bridge.mjs": 'export * from "./main.mjs";',
    "main.mjs": `
      import { appendFileSync } from "node:fs"; import { scaled } from "./helper.mjs"; import { elsewhere } from ${ELSEWHERE};
      export const scale = 3;
      appendFileSync("runs.log", "x");
      if (process.argv[1] === import.meta.filename) ${print("await elsewhere(() => scaled(2))")}`,
  });
  expect(await project.node(["main.mjs"])).toBe(6);
  expect(readFileSync(join(project.root, "runs.log"), "utf8")).toBe("x");
});

test("a rank that gets plain JavaScript loads no compiler, parser or addon", async () => {
  using project = new Project({
    "main.cjs": `
      const { elsewhere } = require(${ELSEWHERE});
      elsewhere(() => Object.keys(require.cache)).then((loaded) => { ${print("loaded")} });`,
  });
  expect(
    (await project.node(["main.cjs"])).filter((file) =>
      /node_modules\/(?:tsx|acorn|eslint)|\.node$/.test(file),
    ),
  ).toEqual([]);
});

test("a payload of format version 1 is still read", async () => {
  const chunks = [readFileSync(join(import.meta.dirname, "fixtures/version-1.payload"))];
  expect(await runPacked({ chunks })).toEqual({
    total: 7.5,
    calls: 1,
    name: "b",
    labels: new Map([[1n, new Date(0)]]),
  });
});
