import * as fs from "node:fs";
import { beforeEach, expect, test } from "vitest";
import { decomposeGraph } from "torch-distributor/remote";
import { cli, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

beforeEach(() => {
  for (const name of ["model.py", "weight_meta.py"]) sandbox.write(`sample/${name}`, "");
});

const decompose = (flags) =>
  sandbox.node([cli, "decompose", "--model-path", "sample", "--output-dir", "out", ...flags.split(" ")]);

const configOf = (name, custom_extractor_config) =>
  Buffer.from(JSON.stringify({ decorator_config: { name, custom_extractor_config } })).toString("base64");

test.each([
  [{ splitPositions: [16, 8] }, /must rise, but 8 follows 16/],
  [{ splitPositions: [-1, 8] }, /an integer of at least 0/],
  [{ splitPositions: [] }, /at least one/],
  [{ splitPositions: [8] }, /Give another, or group the head and the tail/],
  [{ splitPositions: undefined }, /Say where to cut/],
  [{ subgraphRanges: [[0, 8]] }, /not both/],
  [{ splitPositions: undefined, subgraphRanges: [0, 8] }, /a start and an end/],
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
  ["--decorator-config e30", /--decorator-config: .*decorator_config to be an object/],
  ["--decorator-config config.json", /Expected JSON in base64/],
  [`--decorator-config ${configOf("../up", { split_positions: [0, 1] })}`, /name to be a folder's name/],
  ["--split-positions 0,1 --rpc-cmd ls", /Only "PYTHON -m graph_net/],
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

test("of many runs into one place, one's pieces are there whole, with the folder's old mode", async () => {
  const pythonPath = sandbox.write(
    "stand-in",
    `#!/bin/sh
     cd "$OUTPUT_WORKSPACE"; for piece in $(seq 40); do mkdir $piece; echo $RUN > $piece/model.py; done
     echo '{"pieces": []}' > result.json`,
  );
  const target = sandbox.path("out/sample/_decomposed");
  fs.mkdirSync(target, { recursive: true });
  fs.chmodSync(target, 0o750);
  const options = {
    modelPath: sandbox.path("sample"),
    outputDir: sandbox.path("out"),
    splitPositions: [0, 1],
    pythonPath,
  };
  await Promise.all(["a", "b", "c"].map((RUN) => decomposeGraph({ ...options, env: { RUN } })));
  const writers = fs
    .readdirSync(target)
    .map((piece) => fs.readFileSync(`${target}/${piece}/model.py`, "utf8"));
  expect(writers).toEqual(Array(40).fill(writers[0]));
  expect([fs.readdirSync(`${target}/..`), fs.statSync(target).mode & 0o777]).toEqual([
    ["_decomposed"],
    0o750,
  ]);
});
