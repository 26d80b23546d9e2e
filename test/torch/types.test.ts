import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

test("the programs in types/ pass a user's tsc --strict, and their declarations can be written", () => {
  const folder = join(packageRoot, "test/torch/types");
  cpSync(folder, sandbox.folder, { recursive: true });
  symlinkSync(join(packageRoot, "node_modules/@types"), sandbox.path("node_modules/@types"));
  const flags = "--strict --declaration --skipLibCheck --module nodenext --types node --outDir out".split(
    " ",
  );
  const tsc = join(packageRoot, "node_modules/.bin/tsc");
  const run = spawnSync(tsc, [...flags, ...readdirSync(folder)], { cwd: sandbox.folder, encoding: "utf8" });
  expect(run).toMatchObject({ stdout: "", status: 0 });
});
