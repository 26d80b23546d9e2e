import { expect, test } from "vitest";
import promised from "./promised.json";
import { readSurface } from "./read-surface.js";

const surface = await readSurface();

test.for(Object.keys(promised))("nothing has disappeared from `%s`", (part) => {
  const gone = promised[part].filter((name) => !surface[part]?.includes(name));
  expect(gone, "If users are meant to lose these, run `npm run record:surface`").toEqual([]);
});

test("reading the declarations misses no name that can be imported", async () => {
  for (const part of Object.keys(surface).filter((name) => name.startsWith("import "))) {
    const listed = new Set(surface[part].map((name) => name.split(".")[0]));
    const imported = Object.keys(await import(part.replace("import ", "")));
    expect(imported.filter((name) => !listed.has(name))).toEqual([]);
  }
});
