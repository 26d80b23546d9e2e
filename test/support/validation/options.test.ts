import { readdirSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { arrayOf, checkBoolean, integerFrom } from "#lib/support/validation/checks.js";
import { readOptions, required } from "#lib/support/validation/options.js";
import { checkPath } from "#lib/support/validation/path.js";
import { report } from "torch-distributor";
import { nn, ones, optim } from "torch-distributor/torch";
import { expect, test } from "vitest";
import { quiet, useSandbox } from "../../helpers/sandbox.js";
import { collectWarnings } from "../../helpers/warnings.js";

const sandbox = useSandbox();

test("a table gives defaults, demands what is required, and takes undefined as left out", () => {
  const rules = { size: required(integerFrom(1)), loud: { check: checkBoolean, fallback: true } };
  expect(readOptions("f()", { size: 2, loud: undefined }, rules)).toEqual({ size: 2, loud: true });
  expect(() => readOptions("f()", {}, rules)).toThrow("Expected size to be an integer of at least 1");
  expect(() => readOptions("f()", { size: 2, toString: 1 }, rules)).toThrow('Unknown option "toString"');
});

test("a file URL, or its text, becomes a path, and a relative path stays as it is", () => {
  const files = [new URL("file:///a%20b"), "file:///c", "d"];
  expect(readOptions("f()", { files }, { files: arrayOf(checkPath) })).toEqual({
    files: ["/a b", "/c", "d"],
  });
});

test("a job takes a file URL for each of its paths", async () => {
  const url = (name) => pathToFileURL(sandbox.path(name));
  sandbox.write("data/file", "");
  const paths = { cwd: url("."), storagePath: url("kept"), logDir: url("logs"), files: [url("data")] };
  await quiet({ ...paths, numProcesses: 1, nodePath: pathToFileURL(process.execPath) }).run(
    (checkpoint) => report({}, { checkpoint: new URL(checkpoint) }),
    url("data").href,
  );
  expect(sandbox.has("kept/checkpoint_000000/file")).toBe(true);
  expect(readdirSync(sandbox.path("logs"))).toHaveLength(1);
});

test("an instance of a class is options for a layer too, but a tensor or a module is not", () => {
  class Hyperparameters {
    lr = 0.5;
  }
  expect(new optim.Adam([new nn.Parameter(ones(1))], new Hyperparameters()).defaults.lr).toBe(0.5);
  expect(() => new optim.Adam([new nn.Parameter(ones(1))], ones(1))).toThrow("lr of Adam to be a number");
  expect(() => new nn.Dropout(new nn.ReLU())).toThrow("p of Dropout to be a number");
});

test("a Map or a promise, which would be read as no options, gets a warning", () => {
  const warnings = collectWarnings();
  for (const options of [new Map([["loud", true]]), Promise.resolve({ loud: true })])
    readOptions("f()", options, { loud: checkBoolean });
  expect(warnings).toEqual([expect.stringContaining("a Map"), expect.stringContaining("Await it")]);
});
