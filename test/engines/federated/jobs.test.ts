// Runs that start several jobs in a row.
import { spawnSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runFederated } from "torch-distributor/federated";
import { gridSearch, Tuner } from "torch-distributor/tune";
import { expect, test } from "vitest";
import { toYaml } from "#lib/federated/config/source.js";
import line from "../../federated/helpers/line.js";
import {
  alone,
  closeTo,
  CONFIG,
  EVERYTHING,
  expectSameHistory,
  weightsIn,
} from "../../federated/helpers/runs.js";
import { cli, freePort, packageRoot, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const taskFile = join(packageRoot, "test/federated/helpers/line.ts");

test("a rank that is killed restarts from the last round", async () => {
  const task = {
    ...line,
    loss(model, batch) {
      const isDoomed = process.env.RANK === "1" && process.env.TORCHELASTIC_RESTART_COUNT === "0";
      const calls = (globalThis.calls = (globalThis.calls ?? 0) + 1);
      if (isDoomed && calls === 25) process.kill(process.pid, "SIGKILL");
      if (!isDoomed && process.env.RANK === "1" && calls === 1) writeFileSync(marker, "");
      return line.loss(model, batch);
    },
  };
  const [marker, rounds] = [sandbox.path("restarted"), []];
  const { history } = await runFederated({
    config: EVERYTHING,
    task,
    distributor: { numProcesses: 2, maxRestarts: 1, stdio: "silent" },
    onRound: ({ round }) => rounds.push(round),
  });
  expect(sandbox.has("restarted")).toBe(true);
  expect(rounds.filter((round) => round === 0)).toHaveLength(1);
  expectSameHistory(history, (await alone(EVERYTHING)).history);
});

test("the command takes FLUTE's flags, and after a kill resumes to the result of an unbroken run", async () => {
  sandbox.write("config.yaml", toYaml(EVERYTHING));
  sandbox.write(
    "task.ts",
    `import { existsSync } from "node:fs";
      import line from ${JSON.stringify(taskFile)};
      export default { ...line, loss(model, batch) {
        // Holds the run until it is killed.
        while (existsSync("out/models/epoch3_model.safetensors") && !existsSync("killed"));
        return line.loss(model, batch);
      } };`,
  );
  const flags =
    "-config config.yaml -outputPath out -dataPath . -task task.ts -backend shm --nproc_per_node=2";
  const start = () =>
    sandbox.node([cli, "federate", ...flags.split(" "), "--set", "server_config.model_backup_freq=3"]);
  start();
  await until(() => expect(sandbox.has("out/models/epoch3_model.safetensors")).toBe(true));
  // Unlike process.kill(), this goes on if one has already died with its parent.
  spawnSync("sh", ["-c", `kill -KILL ${sandbox.processes().join(" ")}`]);
  await until(() => expect(sandbox.processes()).toEqual([]));
  // Nothing was left alive to clear these away.
  for (const name of sandbox.leftovers()) rmSync(sandbox.path("tmp", name), { recursive: true });
  sandbox.write("killed", "");

  const { code, stdout, stderr } = await start().done;
  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout).toMatch(/resuming after round 3\n.*round 4\/8  train\/loss .*val\/loss .*privacy\/epsilon/);
  const unbroken = await alone(EVERYTHING, sandbox.path("unbroken"));
  const lines = sandbox.read("out/log/metrics.jsonl").trimEnd().split("\n");
  expectSameHistory(
    lines.map((text) => JSON.parse(text)),
    unbroken.history,
  );
  const [, latest] = /The latest model is (.*)/.exec(stdout);
  expect(await weightsIn(latest)).toEqual(closeTo(await weightsIn(unbroken.models.latest), 10));
});

test("a run can be a tuning trial", async () => {
  const config = { ...CONFIG, server_config: { ...CONFIG.server_config, max_iteration: 3 } };
  const grid = await new Tuner(
    async ({ lr }) => {
      await runFederated({ config, task: line, overrides: { "server_config.initial_lr_client": lr } });
    },
    {
      paramSpace: { lr: gridSearch([0.001, 0.1]) },
      storagePath: sandbox.path("runs"),
      verbose: false,
      distributor: { stdio: "silent" },
    },
  ).fit();
  const best = grid.getBestResult({ metric: "val/loss", mode: "min" });
  expect(best.config).toEqual({ lr: 0.1 });
  const losses = ({ history }) => history.map((metrics) => metrics["val/loss"]);
  expect(losses(best)).toEqual(closeTo(losses(await alone(config))));
});

test("the tasks of a stand-in srun make one run if they can meet, and are told if they cannot", async () => {
  const script = sandbox.write(
    "run.mjs",
    `import { runFederated } from "torch-distributor/federated";
    import { data, nn, ones } from "torch-distributor/torch";
    const task = {
      model: () => new nn.Linear(1, 1),
      loss: (model, [x]) => model.forward(x).sum(),
      dataset: () => new data.TensorDataset(ones(1, 1)),
      users: { train: () => ["a", "b"].map((id) => ({ id, numSamples: 1, read: () => ({ x: [[1]] }) })) },
    };
    await runFederated({ config: ${JSON.stringify(CONFIG)}, task, outputPath: process.argv[2] });`,
  );
  const start = (rank, output, env = {}) =>
    sandbox.node([script, output], { env: { SLURM_PROCID: rank, SLURM_STEP_NUM_TASKS: "2", ...env } }).done;

  const master = { MASTER_ADDR: "127.0.0.1", MASTER_PORT: String(await freePort()) };
  const joined = await Promise.all(["0", "1"].map((rank) => start(rank, `joined${rank}`, master)));
  for (const { code, stderr } of joined) expect(code, stderr).toBe(0);
  expect([sandbox.has("joined0"), sandbox.has("joined1")]).toEqual([true, false]);

  const { code, stderr } = await start("1", "apart");
  expect([code, sandbox.has("apart")]).toEqual([0, true]);
  expect(stderr).toContain("Slurm started 2 processes, and each makes a federated run of its own");
});
