import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { TorchDistributor } from "torch-distributor";
import { runFederated } from "torch-distributor/federated";
import { Tuner } from "torch-distributor/tune";
import { checkPath } from "#lib/support/validation/path.js";
import { useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const NOT_LOCAL = "to be on a local or mounted file system";

test.each([
  "s3a://bucket/x",
  "GS://bucket",
  "dbfs:/models",
  "simplecache::s3://b",
  new URL("https://host/x"),
])("%s is refused wherever a folder is written", async (url) => {
  expect(() => new TorchDistributor({ storagePath: url })).toThrow(`storagePath ${NOT_LOCAL}`);
  expect(() => new TorchDistributor({ logDir: url })).toThrow(`logDir ${NOT_LOCAL}`);
  expect(() => new Tuner(() => {}, { storagePath: url })).toThrow(`storagePath ${NOT_LOCAL}`);
  await expect(runFederated({ config: {}, outputPath: url })).rejects.toThrow(`outputPath ${NOT_LOCAL}`);
});

test("a colon alone makes no URL, and a file URL is a path", () => {
  for (const path of ["./s3://bucket", "runs/12:30/a", "12:30/a", "run:1", "C:/runs"])
    expect(checkPath("path", path)).toBe(path);
  expect(["file:///runs/a%20b", "file:/runs/a%20b"].map((url) => checkPath("path", url))).toEqual([
    "/runs/a b",
    "/runs/a b",
  ]);
});

test.each(["--storage-path", "--log-dir"])("the command refuses a URL as %s", async (flag) => {
  const { code, stderr } = await sandbox.run([flag, "gs://bucket/x", sandbox.write("train.js", "")]).done;
  expect([code, stderr]).toEqual([2, expect.stringContaining(NOT_LOCAL)]);
  expect(readdirSync(sandbox.folder)).not.toContain("gs:");
});
