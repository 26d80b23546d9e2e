import { beforeEach, expect, test } from "vitest";
import { decomposeGraph } from "torch-distributor/remote";
import { cli, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

beforeEach(() => {
  for (const name of ["model.py", "weight_meta.py"]) sandbox.write(`sample/${name}`, "");
});

const decompose = (flags) =>
  sandbox.node([cli, "decompose", "--model-path", "sample", "--output-dir", "out", ...flags.split(" ")]);

test.each([
  [{ splitPositions: [16, 8] }, /must rise, but 8 follows 16/],
  [{ splitPositions: [-1, 8] }, /an integer of at least 0/],
  [{ splitPositions: [] }, /at least one/],
  [{ splitPositions: [8] }, /Give another, or group the head and the tail/],
  [{ modelPath: "." }, /no GraphNet sample: it has no model.py/],
  [{ pythonPath: "absent-python" }, /exited with code 127.\n.*"absent-python" was not found/],
])("decomposeGraph refuses %j, and writes nothing", async (options, message) => {
  const standard = {
    modelPath: sandbox.path("sample"),
    outputDir: sandbox.path("out"),
    splitPositions: [8, 16],
  };
  await expect(decomposeGraph({ ...standard, stdio: "silent", ...options })).rejects.toThrow(message);
  expect(sandbox.has("out")).toBe(false);
});

test.each([
  ["--split-positions 8,x", /Expected an integer/],
  ["--split-positions [8,16] --machine box", /Give --token-file/],
])("the command refuses %s", async (flags, message) => {
  expect(await decompose(flags).done).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test("Ctrl-C ends the command's Python, and leaves nothing", async () => {
  sandbox.write("stand-in", "#!/bin/sh\necho splitting; exec sleep 1000");
  const command = decompose("--split-positions 8,16 --python ./stand-in");
  await command.saw("splitting");
  command.child.kill("SIGINT");
  expect([(await command.done).code, sandbox.has("out")]).toEqual([130, false]);
});
