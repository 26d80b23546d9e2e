import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { locateAddon } from "#lib/addon/layout.js";
import { jobCount } from "#lib/addon/setup/compile.js";
import { recipeFor } from "#lib/addon/setup/recipe.js";
import { packageRoot } from "#lib/support/system/package.js";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";

const compiler = (...args: string[]) => promisify(execFile)("c++", args, { cwd: packageRoot });

test("all of native/ but napi/ compiles without Node's headers, and links against libtorch alone", async () => {
  const folder = temporaryFolder();
  const { sources, compileFlags, linkFlags } = recipeFor(locateAddon().libtorch);
  const flags = compileFlags.filter((flag) => !/node-(addon-api|api-headers)/.test(flag));
  expect(flags).toHaveLength(compileFlags.length - 2);

  const pending = sources.filter((source) => !source.startsWith("native/napi/"));
  expect(pending).toContain("native/distributed/shm/transport.cpp");
  const objects: string[] = [];
  const compileAll = async () => {
    for (let source = pending.pop(); source; source = pending.pop()) {
      const object = join(folder, `${objects.length}.o`);
      objects.push(object);
      await compiler(...flags, "-O0", "-fPIC", "-c", source, "-o", object);
    }
  };
  await Promise.all(Array.from({ length: jobCount() }, compileAll));

  const link = (...more: string[]) =>
    compiler(
      "-shared",
      "-Wl,--no-undefined",
      ...objects,
      ...more,
      ...linkFlags,
      "-o",
      join(folder, "core.so"),
    );
  await link();

  // The same link does refuse a file that needs Node.
  const needsNode = join(folder, "needs-node.cpp");
  writeFileSync(needsNode, 'extern "C" int napi_get_null(); int call() { return napi_get_null(); }');
  await expect(link("-fPIC", needsNode)).rejects.toThrow(/undefined.*napi_get_null/);
}, 600_000);
