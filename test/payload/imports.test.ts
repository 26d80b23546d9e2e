// A few of each kind. test/engines/payload/imports.test.ts tries every case, under every loader.
import { describe, expect, test } from "vitest";
import { collect, quiet, useSandbox } from "../helpers/sandbox.js";
import { serverIn, token } from "../remote/helpers/server.js";
import { FILES } from "./helpers/import-cases.js";
import { ELSEWHERE, Project, VITEST, VITEST_CONFIG } from "./helpers/project.js";
import { tryImports } from "./helpers/try-imports.js";

const print = (expression: string) => `console.log("result:", JSON.stringify(${expression}));`;
const RUN = 'import { TorchDistributor } from "torch-distributor";';

test("a rank imports as tsx did, from another working folder too", async () => {
  const { driver, rank } = await tryImports({
    loader: "tsx",
    type: "module",
    cases: ["jsonNamed", "pathsOverPackage", "workspaceCondition"],
    options: { cwd: "/" },
  });
  expect(Object.values(driver).flat(3)).toEqual([
    0.5,
    { n: 2 },
    0.5,
    { n: 2 },
    "the project's",
    "the project's",
    "source",
    "source",
  ]);
  expect(rank).toEqual(driver);
});

test("under vitest, a module that needs Vite goes by value, or is refused, or is imported with a warning", async () => {
  using project = new Project({
    "package.json": '{ "type": "module" }',
    "vitest.config.mjs": VITEST_CONFIG,
    "notes.txt": "notes",
    "counter.ts":
      'export { default as notes } from "./notes.txt?raw"; export let count = 0; export const bump = () => count++;',
    "bridge.ts": 'export * as counter from "./counter";',
    "stuck.ts": 'export { default as notes } from "./notes.txt?raw"; export const ready = Promise.resolve();',
    "loose.ts":
      "export const mode = import.meta.env?.MODE ?? 'none'; export const ready = Promise.resolve();",
    "main.test.ts": `
      import { elsewhere } from ${ELSEWHERE};
      import { counter } from "./bridge"; import { notes } from "./stuck"; import { mode } from "./loose";
      test("it", async () => {
        const warnings = [];
        console.warn = (_, text) => warnings.push(text);
        const copied = await elsewhere(() => (counter.bump(), [counter.notes, counter.count]));
        const refusal = await (async () => elsewhere(() => notes))().catch((error) => error.message);
        const imported = await elsewhere(() => mode || import("./notes.txt?raw"));
        ${print("{ copied, refusal, imported, warnings }")}
      });`,
  });
  expect(await project.node([VITEST, "run", "--globals"])).toEqual({
    copied: ["notes", 1],
    refusal: expect.stringMatching(
      /^Cannot send a Promise.*stuck.ts imports \/notes.txt\?raw.*a rank has no Vite/,
    ),
    imported: "none",
    warnings: [
      expect.stringMatching(/main.test.ts imports \/notes.txt\?raw.*a static import/),
      expect.stringMatching(/loose.ts uses import.meta.env.*Cannot send a Promise.*may get something else/),
    ],
  });
});

test("an export that a rank's copy of a module lacks is an error, and not undefined", async () => {
  using project = new Project({
    "rates.mjs": "export const lr = 0.5;",
    "main.mjs": `${RUN} import { writeFileSync } from "node:fs"; import { lr } from "./rates.mjs";
      writeFileSync("rates.mjs", "export const rate = 0.5;");
      ${print('await new TorchDistributor({ stdio: "silent" }).run(() => lr).catch((error) => error.message)')}`,
  });
  expect(await project.node(["main.mjs"])).toMatch(
    /imports "lr" from .*rates.mjs, which has that export in the driver/,
  );
});

test("{ module } finds the default export of TypeScript in a CommonJS project", async () => {
  using project = new Project({
    "job.ts": "export default (x: number) => 2 * x;",
    "main.mjs": `${RUN} ${print('await new TorchDistributor().run({ module: "job.ts" }, 4)')}`,
  });
  expect(await project.node(["main.mjs"])).toBe(8);
});

test("a federated task in TypeScript trains in a CommonJS project", async () => {
  using project = new Project({
    "task.ts": `import { nn } from "torch-distributor/torch";
      export default { model: () => new nn.Linear(1, 2), loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y) };`,
    "users.json": JSON.stringify({
      users: ["a"],
      num_samples: [1],
      user_data: { a: { x: [[0.5]] } },
      user_data_label: { a: [1] },
    }),
    "main.mjs": `import { runFederated } from "torch-distributor/federated";
      const config = {
        strategy: "FedAvg",
        server_config: { max_iteration: 2, initial_lr_client: 0.1 },
        client_config: { data_config: { train: { list_of_train_data: "users.json" } } },
      };
      ${print('(await runFederated({ config, task: "task.ts" })).history.at(-1).round')}`,
  });
  expect(await project.node(["main.mjs"])).toBe(2);
});

test("what a loader of the driver's own made of a file goes by value", async () => {
  using project = new Project({
    "notes.txt": "notes",
    "hooks.mjs": `export const load = (url, context, next) =>
      url.endsWith(".txt") ? { format: "module", source: "export default 'loaded'", shortCircuit: true } : next(url, context);`,
    "main.mjs": `import { elsewhere } from ${ELSEWHERE}; import notes from "./notes.txt"; ${print("await elsewhere(() => notes)")}`,
  });
  expect(await project.node(["--loader=./hooks.mjs", "main.mjs"])).toBe("loaded");
});

describe("a host that lacks the project gets", () => {
  const sandbox = useSandbox();
  const { withServer } = serverIn(sandbox);

  test("a workspace's package, and what a TypeScript file finds only by tsx's rules", async () => {
    using project = new Project(
      {
        ...FILES,
        "package.json": '{ "type": "module" }',
        "src/train.ts": `
          import { text as a } from "@acme/source"; import { text as b } from "@/folder"; import { text as c } from "./twin.js";
          console.log(a, b, c);`,
      },
      // The server is on this machine, and would find links in the project's own node_modules.
      { "src/node_modules/@acme/source": "packages/@acme/source" },
    );
    await withServer(async ({ address }) => {
      const distributor = quiet({
        numProcesses: 1,
        cwd: project.root,
        cluster: { kind: "remote", address, token },
      });
      const lines = collect(distributor, "log");
      await distributor.run("src/train.ts");
      expect(lines.map(({ line }) => line)).toEqual(["workspace folder twin.ts"]);
    });
  });
});
