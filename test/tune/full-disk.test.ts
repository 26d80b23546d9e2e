// test/engines/tune fills a real disk.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findFullDisk } from "#lib/tune/running/full-disk.js";
import { ResultGrid, Tuner } from "torch-distributor/tune";
import { useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

test("Python's words for a full disk count, but not those for a DataLoader's shared memory", () => {
  const python = "[Errno 28] No space left on device: 'model.pt'";
  expect(findFullDisk(new Error("Could not save", { cause: new Error(python) }))).toBe(python);
  expect(
    findFullDisk(new Error("unable to write to file </torch_12_34_0>: No space left on device (28)")),
  ).toBeUndefined();
});

test("a restore mends the progress.csv of a trial whose last report was just recorded", async () => {
  cpSync(new URL("fixtures/version-1", import.meta.url), sandbox.path("old"), { recursive: true });
  const { path } = (await ResultGrid.load(sandbox.path("old")))[2];
  writeFileSync(join(path, "result.json"), '{"loss": 1}\n{"loss": 2, "done": true}\n');
  writeFileSync(join(path, "progress.csv"), "loss\n1\n");
  await Tuner.restore(sandbox.path("old"), () => {}, { verbose: false }).fit();
  expect(readFileSync(join(path, "progress.csv"), "utf8")).toBe("loss,done\n1,\n2,true\n");
});
