import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { parseSize } from "#lib/cli/values.js";
import { expect, test } from "vitest";
import promised from "../surface/promised.json";

test.each([
  ["nonsense", /unknown command/],
  ["doctor --jsno", /Did you mean --json/],
  ["results", /missing required argument/],
  ["bench --nproc-per-node 0", /--nproc-per-node.* at least 1/],
  ["run --dry-run package.json", /needs --cluster/],
  ["serve --token-file token --tls-key key", /go together/],
  ["decompose --model-path a --output-dir b --split-positions 2,1", /must rise/],
  ["federate -config a -task b -outputPath c --nnodes 2", /needs --cluster/],
])("`%s` exits with 2, and says why once, after the command's name", (line, reason) => {
  const args = ["dist/cli/main.js", ...line.split(" ")];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect([status, stdout]).toEqual([2, ""]);
  expect(stderr).toMatch(reason);
  expect(stderr.match(/^torch-distributor: (?!error)/gm)).toHaveLength(1);
});

test("every flag for a size reads it alike", () => {
  const sizes = ["4", "4 B", "2k", "2KiB", "2kB", "1.5M", "16GiB", "", "K", "-1", "4 iB"];
  expect(sizes.map(parseSize)).toEqual([4, 4, 2048, 2048, 2000, 1.5 * 2 ** 20, 2 ** 34, ...Array(4)]);
});

test("docs/cli.md names every subcommand and every flag", () => {
  const page = readFileSync("docs/cli.md", "utf8");
  const missing = Object.entries(promised)
    .filter(([part]) => part.startsWith("torch-distributor "))
    .flatMap(([part, flags]) => [
      `\`${part.split(" ")[1]}\``,
      ...flags.map((flag) => flag.replace("--", "-")),
    ])
    .filter((word) => !page.includes(word));
  expect(missing).toEqual([]);
});
