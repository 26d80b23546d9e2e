import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const table = readFileSync("docs/architecture.md", "utf8").split("## `lib/`")[1]!.split("\n## ")[0]!;
const layers = [...table.matchAll(/^\| `(\w+)`/gm)].map(([, name]) => name!);
const layerOf = (path: string) => layers.indexOf(path.split("/")[0]!);

test("the architecture page lists every folder of lib/", () => {
  const folders = readdirSync("lib").filter((name) => !name.endsWith(".ts"));
  expect(layers.toSorted()).toEqual(folders.toSorted());
});

test("imports point only down that list", () => {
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
  expect(imports.length).toBeGreaterThan(files.length);
  expect(imports.filter(({ file, target }) => layerOf(target) < layerOf(file))).toEqual([]);
});
