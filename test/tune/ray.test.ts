// Folders in Ray Tune's layout, written here. test/engines/tune has those that Ray itself writes.
import { expect, test } from "vitest";
import { toLine } from "#lib/support/records/json-files.js";
import { ResultGrid } from "torch-distributor/tune";
import { cli, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();

function loadTrial(files) {
  for (const [name, text] of Object.entries({ "params.json": "{}", ...files }))
    sandbox.write(`ray/trial/${name}`, text);
  return ResultGrid.load(sandbox.path("ray"), { metric: "loss", mode: "min" });
}

test.each(["\n", "\r\n", "\r"])(
  "the last failure is read from an error.txt whose lines end in %j",
  async (end) => {
    const failure = (number, last) => [
      `Failure # ${number} (occurred at noon)`,
      "Traceback (most recent call last):",
      last,
      "",
    ];
    sandbox.write("ray/trial/params.json", "{}");
    sandbox.write(
      "ray/trial/error.txt",
      [...failure(1, "OSError: old"), ...failure(2, "ValueError: new")].join(end),
    );
    expect((await ResultGrid.load(sandbox.path("ray"))).errors.map(String)).toEqual(["ValueError: new"]);
  },
);

const FRAMES = 'Traceback (most recent call last):\n  File "job.py", line 3, in step\n    step()\n';

test.each([
  ["", "OSError", "no data\nnote: mount it\nfirst"],
  [
    `${FRAMES}KeyError: 1\n\nDuring handling of the above exception, another exception occurred:\n\n`,
    "OSError",
    "late",
  ],
  ["", "TypeError", `Caught in a worker.\nOriginal ${FRAMES}KeyError: 1`],
  ["", "train.<locals>.Diverged", "at step 2"],
])("an exception keeps its type and all its lines (%#)", async (earlier, name, message) => {
  const { errors } = await loadTrial({ "error.txt": `${earlier}${FRAMES}${name}: ${message}\n` });
  expect(errors).toMatchObject([{ name, message }]);
});

test("an error.txt that is not UTF-8 is named, and the experiment opens", async () => {
  const { errors } = await loadTrial({ "error.txt": Buffer.from(`${FRAMES}OSError: déjà vu`, "latin1") });
  expect(errors[0].message).toMatch(/error\.txt is not UTF-8 text/);
});

test("the checkpoints of a class Trainable are found, though no report names them", async () => {
  const [result] = await loadTrial({
    "result.json": toLine({ loss: 1 }),
    "checkpoint_000002/model": "",
    "checkpoint_000010/model": "",
  });
  const paths = ["checkpoint_000002", "checkpoint_000010"].map((name) => sandbox.path("ray/trial", name));
  expect(result.bestCheckpoints).toEqual(paths.map((path) => [path, {}]));
  expect(result.checkpoint).toBe(paths[1]);
  expect(() => result.getBestCheckpoint()).toThrow("only in a pickle");
});

test("a score is shown with the config that gave it, though the config changed later", async () => {
  const reports = [
    { loss: 1, config: { lr: 0.1 } },
    { loss: 2, config: { lr: 0.2 } },
  ];
  const grid = await loadTrial({ "params.json": '{"lr": 0.3}', "result.json": reports.map(toLine).join("") });
  expect(grid[0].config).toEqual({ lr: 0.2 });
  expect(grid.getDataframe()).toMatchObject([{ loss: 2, "config/lr": 0.2 }]);
  expect(grid.getDataframe({ filterMetric: "loss", filterMode: "min" })).toMatchObject([
    { loss: 1, "config/lr": 0.1 },
  ]);
  const { stdout } = await sandbox.node([cli, "results", "ray", "--metric=loss", "--mode=min", "--scope=all"])
    .done;
  expect(stdout).toContain("loss = 1 (min, all). lr=0.1\n");
});
