import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { formatSize, parseSizes } from "#lib/cli/bench/sizes.js";

const bench = (...flags: string[]) =>
  spawnSync(process.execPath, ["dist/cli/main.js", "bench", "--duration-ms=0", ...flags], {
    encoding: "utf8",
  });

test("prints a table by backend and size", () => {
  const rows = bench("--sizes=4,1K").stdout.trim().split("\n").slice(2);
  expect(
    rows.map((row) =>
      row
        .split(/\s{2,}/)
        .slice(0, 2)
        .join(),
    ),
  ).toEqual(["shm,4 B", "shm,1 KiB", "gloo,4 B", "gloo,1 KiB"]);
});

test.each(["broadcast", "allGather", "reduceScatter", "allToAll"])(
  "--json gives checked figures for %s",
  (name) => {
    const { stdout } = bench("--json", "--backend=shm", "--sizes=100", "--awaited", `--collective=${name}`);
    const { results, ...settings } = JSON.parse(stdout);
    expect(settings).toEqual({ collective: name, ranks: 2, awaited: true });
    const { bytes, microseconds, busGigabytesPerSecond } = results[0];
    expect(busGigabytesPerSecond * microseconds * 1000).toBeCloseTo(name === "broadcast" ? bytes : bytes / 2);
  },
);

test("a bad size is refused with examples", () => {
  expect(bench("--sizes=4,big")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('"big" is not a size'),
  });
});

test("a printed size reads back", () => {
  const sizes = fc
    .tuple(fc.integer({ min: 1, max: 1023 }), fc.nat(2))
    .map(([count, power]) => count * 1024 ** power);
  fc.assert(
    fc.property(sizes, (size) => parseSizes(formatSize(size))[0] === size),
    { seed: 1 },
  );
});
