// Runs on real processes.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { initProcessGroup } from "torch-distributor/distributed";
import { runFederated } from "torch-distributor/federated";
import { Tuner, gridSearch } from "torch-distributor/tune";
import { describe, expect, test, vi } from "vitest";
import { toYaml } from "#lib/federated/config/source.js";
import { cli, failureOf, quiet, until, useSandbox } from "../launcher/support/sandbox.js";
import line from "./support/line.js";
import { closeTo, CONFIG, EVERYTHING, untimed, weightsIn } from "./support/runs.js";

const sandbox = useSandbox();
const taskFile = join(import.meta.dirname, "support/line.ts");

/** The same run with this process as its only rank. */
async function alone(config) {
  const silenced = vi.spyOn(console, "log").mockImplementation(() => {});
  vi.stubEnv("RANK", "0").stubEnv("WORLD_SIZE", "1");
  try {
    const outputPath = sandbox.path(`alone-${config.strategy}`);
    return await runFederated({ config, task: line, outputPath, onWarning() {} });
  } finally {
    vi.stubEnv("RANK", undefined).stubEnv("WORLD_SIZE", undefined);
    silenced.mockRestore();
  }
}

function expectSameHistory(found, expected) {
  const near = (metrics) => Object.entries(metrics).map(([name, value]) => [name, expect.closeTo(value, 10)]);
  expect(untimed(found).map(Object.entries)).toEqual(untimed(expected).map(near));
}

test("three ranks on Gloo reach the result of one, and each trains clients", async () => {
  const configs = ["FedAvg", "FedProx", "DGA"].map((strategy) => ({ ...EVERYTHING, strategy }));
  const ranks = await quiet({ numProcesses: 3 }).runAll(async () => {
    const group = await initProcessGroup({ backend: "gloo" });
    const [histories, splits] = [[], new Set()];
    const task = { ...line, dataset: (samples, split) => (splits.add(split), line.dataset(samples)) };
    for (const config of configs) histories.push((await runFederated({ config, task })).history);
    await group.destroy();
    return { histories, splits: [...splits] };
  });
  expect(ranks.map(({ splits }) => splits)).toEqual(Array(3).fill(["val", "train"]));
  for (const [index, config] of configs.entries()) {
    expectSameHistory(ranks[0].histories[index], (await alone(config)).history);
  }
});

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

test("a task's error reaches the caller, with the user that it came from", async () => {
  const task = { ...line, dataset: (samples) => line.dataset(samples.x.length === 5 ? undefined : samples) };
  const distributor = { numProcesses: 2, stdio: "silent" as const };
  const { message } = await failureOf(runFederated({ config: CONFIG, task, distributor }));
  expect(message).toMatch(/^Rank 1 .*User "u4": Cannot destructure/);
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

describe("the command", () => {
  const federate = (...args) => sandbox.node([cli, "federate", ...args]);

  test("takes FLUTE's flags, and after a kill resumes to the result of an unbroken run", async () => {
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
    const start = () => federate(...flags.split(" "), "--set", "server_config.model_backup_freq=3");
    start();
    await until(() => expect(sandbox.has("out/models/epoch3_model.safetensors")).toBe(true));
    for (const pid of sandbox.processes()) process.kill(pid, "SIGKILL");
    await until(() => expect(sandbox.processes()).toEqual([]));
    // Nothing was left alive to clear these away.
    for (const name of sandbox.leftovers()) rmSync(sandbox.path("tmp", name), { recursive: true });
    sandbox.write("killed", "");

    const { code, stdout, stderr } = await start().done;
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toMatch(
      /resuming after round 3\n.*round 4\/8  train\/loss .*val\/loss .*privacy\/epsilon/,
    );
    const unbroken = await alone(EVERYTHING);
    const lines = sandbox.read("out/log/metrics.jsonl").trimEnd().split("\n");
    expectSameHistory(
      lines.map((text) => JSON.parse(text)),
      unbroken.history,
    );
    const [, latest] = /The latest model is (.*)/.exec(stdout);
    expect(await weightsIn(latest)).toEqual(closeTo(await weightsIn(unbroken.models.latest), 10));
  });

  test("exits with 1 for a bad config, and with 2 for a bad flag", async () => {
    sandbox.write("config.yaml", "\nstrategy: best");
    const flags = ["--config=config.yaml", "--output-path", "out", "--task", "ecg_cnn"];
    const [config, flag] = await Promise.all([
      federate(...flags).done,
      federate(...flags, "-backend", "x").done,
    ]);
    expect(config).toMatchObject({ code: 1, stderr: expect.stringContaining("config.yaml:2: ") });
    expect(flag).toMatchObject({ code: 2, stderr: expect.stringContaining("auto, shm, gloo, nccl") });
    expect(sandbox.has("out")).toBe(false);
  });
});
