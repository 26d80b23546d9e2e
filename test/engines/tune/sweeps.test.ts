import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { parseJson } from "#lib/support/records/json.js";
import { expect, test } from "vitest";
import { getContext, report } from "torch-distributor";
import { gridSearch, ResultGrid, Tuner } from "torch-distributor/tune";
import { packageRoot, quiet, useSandbox } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

const tensorboard = process.env.TORCH_DISTRIBUTOR_TEST_TENSORBOARD_PYTHON ?? "";
const sandbox = useSandbox();
const fit = (trainable, options) =>
  new Tuner(trainable, { storagePath: sandbox.path("runs"), verbose: false, ...options }).fit();

requires(existsSync(tensorboard), "TensorBoard")("TensorBoard", () => {
  test("reads a job's scalars, at the steps that it reported", async () => {
    const train = async () => {
      await report({ step: 100, loss: getContext().rank });
      await report({ accuracy: 0.5 });
    };
    const logDir = sandbox.path("logs");
    await quiet({ numProcesses: 2, logDir }).start(train, { config: { lr: 0.1 } }).result;
    const { stdout, stderr } = await sandbox.spawn(tensorboard, [
      join(import.meta.dirname, "read_events.py"),
      logDir,
    ]).done;
    expect(stdout, stderr).not.toBe("");
    const scalars = {
      loss: [[100, 0]],
      accuracy: [[100, 0.5]],
      "rank_1/loss": [[100, 1]],
      "rank_1/accuracy": [[100, 0.5]],
    };
    expect(Object.values(parseJson(stdout))).toEqual([{ hparams: { lr: 0.1 }, scalars }]);
  });

  test("reads each trial's scalars and parameters", async () => {
    const train = async () => {
      for (let step = 1; step <= 130; step++) await report({ eval: { é: step / 4 }, note: "text" });
      await report({ loss: NaN, ok: true });
    };
    const grid = await fit(train, {
      paramSpace: { lr: 0.1, model: { name: "é", wide: true, sizes: [1, 2] } },
    });
    const { stdout, stderr } = await sandbox.spawn(tensorboard, [
      join(import.meta.dirname, "read_events.py"),
      grid.experimentPath,
    ]).done;
    expect(stdout, stderr).not.toBe("");
    expect(parseJson(stdout)).toEqual({
      [basename(grid[0].path)]: {
        hparams: { lr: 0.1, "model/name": "é", "model/wide": true, "model/sizes": "[1,2]" },
        scalars: {
          "eval/é": Array.from({ length: 130 }, (_, index) => [index + 1, (index + 1) / 4]),
          loss: [[131, NaN]],
          ok: [[131, 1]],
        },
      },
    });
  });
});

requires(hasPython, "Python")("a Python trainable", () => {
  test("finds its config, and resumes from its checkpoint", async () => {
    const file = sandbox.write(
      "train.py",
      `import os, torch_distributor as td
config = td.get_context().config
os.makedirs("saved", exist_ok=True)
td.report({"config_seen": repr(config), "resumed": td.get_checkpoint() is not None}, checkpoint="saved")
raise ValueError("boom")`,
    );
    const distributor = { pythonPath: python, cwd: sandbox.folder, stdio: "silent" };
    const paramSpace = { model: { lr: gridSearch([0.5]), clip: Infinity, seed: 2n ** 64n, name: "é" } };
    const [{ history, error }] = await fit(file, { paramSpace, maxFailures: 1, distributor });
    const seen = "{'model': {'lr': 0.5, 'clip': inf, 'seed': 18446744073709551616, 'name': 'é'}}";
    expect(history).toMatchObject([false, true].map((resumed) => ({ config_seen: seen, resumed })));
    expect(error.message).toContain("ValueError: boom");
  });
});

test(
  "the example tunes MNIST on 2 ranks a trial, and ASHA stops some early",
  { timeout: 900_000 },
  async () => {
    const args = ["--import=tsx", "examples/tune.ts", sandbox.path("runs")];
    const { stdout, stderr } = await sandbox.node(args, { cwd: packageRoot }).done;
    expect(Number(/Test accuracy: ([\d.]+)%/.exec(stdout)?.[1]), stderr).toBeGreaterThan(96);
    const grid = await ResultGrid.load(/results (\S+)/.exec(stdout)[1]);
    const epochs = [...grid].map(({ history }) => history.length);
    expect([grid.numTerminated, Math.min(...epochs), Math.max(...epochs)]).toEqual([8, 1, 4]);
  },
);
