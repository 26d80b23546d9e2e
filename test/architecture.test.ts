import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const table = readFileSync("docs/architecture.md", "utf8").split("## `lib/`")[1]!.split("\n## ")[0]!;
const layers = [...table.matchAll(/^\| `([\w/]+)`/gm)].map(([, name]) => name!);
const layerOf = (path: string) => layers.findIndex((layer) => path.startsWith(`${layer}/`));

const files = readdirSync("lib", { recursive: true, encoding: "utf8" }).filter((file) =>
  file.endsWith(".ts"),
);
const imports = files.flatMap((file) =>
  [...readFileSync(join("lib", file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)].map(
    ([, path]) => ({
      file,
      target: join(dirname(file), path!),
    }),
  ),
);

test("the architecture page lists every folder of lib/, and no other", () => {
  expect(files.filter((file) => layerOf(file) === -1)).toEqual(["index.ts"]);
  expect(layers.filter((layer) => !files.some((file) => file.startsWith(`${layer}/`)))).toEqual([]);
});

test("imports point only down that list", () => {
  expect(imports.length).toBeGreaterThan(files.length);
  expect(imports.filter(({ file, target }) => layerOf(target) < layerOf(file))).toEqual([]);
});

test("the tensor wing imports nothing from the launcher's wing", () => {
  const crossing = imports.filter(
    ({ file, target }) => /^(torch|distributed)\//.test(file) && target.startsWith("jobs/"),
  );
  expect(crossing).toEqual([]);
});

test("in native/, only napi/ touches Node-API", () => {
  const touching = readdirSync("native", { recursive: true, encoding: "utf8" }).filter(
    (file) =>
      /\.(cpp|hpp|h)$/.test(file) &&
      /#include [<"](napi|node_api|js_native_api)|\bNapi::|\bnapi_/.test(
        readFileSync(join("native", file), "utf8"),
      ),
  );
  expect(touching).toContain("napi/exports.cpp");
  expect(touching.filter((file) => !file.startsWith("napi/"))).toEqual([]);
});
