import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { readCluster } from "#lib/cli/run/cluster.js";
import { temporaryFolder } from "../helpers/folders.js";

const clusterConfig = join(temporaryFolder(), "cluster.yaml");
afterEach(() => vi.restoreAllMocks());

function read(content) {
  writeFileSync(clusterConfig, content);
  return readCluster({ cluster: "slurm", clusterConfig });
}

test.each(["\n", "\r\n", "\r"])("a comment ends at %j", async (end) => {
  expect(await read(["# ours", "args:", "  - --time=5", ""].join(end))).toEqual({
    kind: "slurm",
    args: ["--time=5"],
  });
});

test("a file in Windows-1252 is refused", async () => {
  expect(await read(Buffer.from("args: [--hold] # été", "latin1"))).toEqual(await read("args: [--hold]"));
  await expect(read(Buffer.from("args: [--comment=été]", "latin1"))).rejects.toThrow("is not UTF-8 text");
});

test("an empty file gives the defaults, with a warning", async () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  expect(await read("")).toEqual({ kind: "slurm" });
  expect(warn.mock.calls.flat().join()).toContain("holds no option");
});

test("args add up, keep their own commas, and replace those of the file", async () => {
  writeFileSync(clusterConfig, "args: [--hold]");
  const clusterOption = ["args=--nodelist=h1,h2", "args=--mem=1G,-C,ib", 'args=["--comment=a,-b"]'];
  expect(await readCluster({ cluster: "slurm", clusterConfig, clusterOption })).toEqual({
    kind: "slurm",
    args: ["--nodelist=h1,h2", "--mem=1G", "-C", "ib", "--comment=a,-b"],
  });
});
