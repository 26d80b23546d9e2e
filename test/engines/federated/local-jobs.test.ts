// Runs on real processes. test/engines/federated has the slower ones.
import { initProcessGroup } from "torch-distributor/distributed";
import { runFederated } from "torch-distributor/federated";
import { expect, test } from "vitest";
import { cli, failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";
import line from "../../federated/helpers/line.js";
import { alone, CONFIG, EVERYTHING, expectSameHistory } from "../../federated/helpers/runs.js";

const sandbox = useSandbox();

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

test("a task's error reaches the caller, with the user that it came from", async () => {
  const task = { ...line, dataset: (samples) => line.dataset(samples.x.length === 5 ? undefined : samples) };
  const distributor = { numProcesses: 2, stdio: "silent" as const };
  const { message } = await failureOf(runFederated({ config: CONFIG, task, distributor }));
  expect(message).toMatch(/^Rank 1 .*User "u4": Cannot destructure/);
});

test("an error in the data is one line, whichever rank finds it, and no restart is tried", async () => {
  const user_data = {
    ann: [
      [1, 2],
      [3, 1],
    ],
    bob: [[1, 99]],
  };
  sandbox.write("users.json", JSON.stringify({ users: ["ann", "bob"], num_samples: [2, 1], user_data }));
  const train = { list_of_train_data: "users.json" };
  const model_config = { vocab_size: 4, embed_dim: 2, hidden_dim: 2 };
  sandbox.write(
    "config.yaml",
    JSON.stringify({ ...CONFIG, model_config, client_config: { data_config: { train } } }),
  );
  const flags = "-config config.yaml -task nlg_gru -outputPath out --nproc-per-node 2 --max-restarts 1";
  expect(await sandbox.node([cli, "federate", ...flags.split(" ")]).done).toMatchObject({
    code: 1,
    stderr:
      'torch-distributor: User "bob" in users.json: It has 99 where a word, or an id below 4, should be.\n',
  });
});

test("the command exits with 1 for a bad config, and with 2 for a bad flag", async () => {
  const federate = (...args) => sandbox.node([cli, "federate", ...args]);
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
