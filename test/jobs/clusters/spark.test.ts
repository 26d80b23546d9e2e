import { expect, test } from "vitest";
import { getContext, pytorch, tensorflow, TorchDistributor } from "torch-distributor";
import { openCluster } from "#lib/jobs/clusters/kinds.js";
import { quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test.each([
  ["events", /cluster.dataFrame to be an object/],
  [{}, /either { sql } or { path, format, options }/],
  [{ sql: "SELECT 1", path: "table" }, /either { sql }/],
  [{ sql: "SELECT 1", format: "csv" }, /either { sql }/],
  [{ sql: " " }, /cluster.dataFrame.sql to be a string that is not blank/],
  [{ paths: "table" }, /Did you mean "path"/],
])("a bad dataFrame is refused at once: %j", (dataFrame, message) => {
  expect(() => new TorchDistributor({ cluster: { kind: "spark", dataFrame } as never })).toThrow(message);
});

test("a dataFrame is refused where some ranks would never read their rows", async () => {
  const describe = (framework) =>
    openCluster({ kind: "spark", dataFrame: { path: "table" } }, { numProcesses: 3, framework }).describe();
  await expect(describe(tensorflow({ numPs: 1 }))).rejects.toThrow(/"ps" ranks do not train/);
  for (const framework of [tensorflow(), pytorch()])
    expect(await describe(framework)).toContain('"path":"table"');
});

test("the command takes a query as it is written", async () => {
  const sql = "SELECT a, b FROM t WHERE c = 1.5";
  const flags = ["--dry-run", "--cluster=spark", `--cluster-option=dataFrame.sql=${sql}`];
  const { stdout, stderr } = await sandbox.run([...flags, sandbox.write("train.py", "")]).done;
  expect(stdout, stderr).toContain(JSON.stringify({ sql }));
});

test("each rank gets its own files of those that the engine names, and other jobs get none", async () => {
  const filesOf = (env) => quiet({ numProcesses: 2, env }).runAll(() => getContext().dataFiles);
  const files = [["a.arrow"], ["b.arrow"]];
  expect(await filesOf({ TORCH_DISTRIBUTOR_DATA_FILES: JSON.stringify(files) })).toEqual(files);
  expect(await filesOf({})).toEqual([undefined, undefined]);
});
