import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../helpers/sandbox.js";
import { allPages } from "./pages.js";

const withoutListings = (page: string) => page.replaceAll(/^ *```[^]*?^ *```/gm, "");

/** As GitHub makes them. */
function anchorsIn(page: string): string[] {
  return Array.from(withoutListings(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function brokenLinks(pages: Record<string, string>): string[] {
  return Object.entries(pages).flatMap(([name, page]) =>
    Array.from(withoutListings(page).matchAll(/\]\((?!https?:)([^#)]*)(?:#([^)]*))?\)/g))
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(name), path) : name;
        if (anchor) return !anchorsIn(pages[target] ?? "").includes(anchor);
        return !existsSync(join(packageRoot, target));
      })
      .map(([link]) => `${name}: ${link.slice(2, -1)}`),
  );
}

test("every link in the manual leads to a file, and to a heading that it has", () => {
  expect(brokenLinks(allPages())).toEqual([]);
});

test("a link to a missing page or heading is found", () => {
  const page = "# A `b()`\n[1](#a-b) [2](#c) [3](gone.md) [4](../LICENSE)";
  expect(brokenLinks({ "docs/page.md": page })).toEqual(["docs/page.md: #c", "docs/page.md: gone.md"]);
});
