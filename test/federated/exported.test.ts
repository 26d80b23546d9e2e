import { copyFileSync } from "node:fs";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { readExperiment } from "#lib/federated/experiment.js";
import { toRunSpec } from "#lib/federated/options.js";
import { edited, fixture } from "../torch/export/files.js";
import { CONFIG, useRank } from "./helpers/runs.js";

const rank = useRank();
const task = fixture("classifier");

/** Flat images of 16 pixels, whose class is their brighter half. Five samples leave a last batch of one. */
function withUsers(overrides = {}) {
  const y = [0, 1, 1, 0, 1];
  const samples = (user) =>
    y.map((label, i) =>
      Array.from({ length: 16 }, (_, at) => Number(at >> 3 === label) + Math.sin(user + i * at) / 4),
    );
  const user_data = { ann: { x: samples(1), y }, bob: { x: samples(2), y } };
  rank.write("users.json", JSON.stringify({ users: ["ann", "bob"], num_samples: [5, 5], user_data }));
  return {
    "client_config.data_config.train": { list_of_train_data: "users.json", batch_size: 4 },
    "server_config.data_config.val.val_data": "users.json",
    ...overrides,
  };
}

async function scoreOf(state, ignoreIndex = -100) {
  const model = (await torch.export.load(task, { eval: fixture("classifier-eval") })).eval();
  if (state) model.loadStateDict(state);
  const {
    default: { user_data },
  } = await import(rank.path("users.json"), { with: { type: "json" } });
  const [x, y] = ["x", "y"].map((key) => torch.tensor([...user_data.ann[key], ...user_data.bob[key]]));
  return torch.nn.functional
    .crossEntropy(model.forward(x.view(-1, 1, 4, 4)), y.long(), { ignoreIndex })
    .item();
}

test("an exported classifier learns, is scored by its second graph, and is saved under its own keys", async () => {
  const { history, models } = await rank.run(withUsers({ "server_config.max_iteration": 15 }), { task });
  expect(history[0]["val/loss"]).toBeCloseTo(await scoreOf(), 5);
  expect(history.at(-1)["val/loss"]).toBeCloseTo(
    await scoreOf(await torch.loadSafetensors(models.latest)),
    5,
  );
  expect(history.at(-1)["val/loss"]).toBeLessThan(history[0]["val/loss"] / 2);
  expect([history.at(-1)["val/acc"], rank.printedWarnings]).toEqual([1, []]);
});

test("ignore_index leaves a label out", async () => {
  const { history } = await rank.run(withUsers({ "model_config.ignore_index": 0 }), { task });
  expect(history[0]["val/loss"]).toBeCloseTo(await scoreOf(undefined, 0), 5);
});

test("both graphs are among the files that a cluster is sent", async () => {
  const { files } = await readExperiment(
    await toRunSpec({ config: CONFIG, overrides: withUsers(), dataPath: rank.folder, task }),
  );
  expect(files.filter((file) => file.endsWith(".pt2"))).toEqual(
    ["classifier", "classifier-eval"].map((name) => `test/torch/export/fixtures/${name}.pt2`),
  );
});

test("a model that cannot serve is refused before training", async () => {
  const run = (file) => rank.run(withUsers(), { task: file });
  copyFileSync(task, rank.path("alone.pt2"));
  await expect(run(rank.path("alone.pt2"))).rejects.toThrow(/validation needs .*alone-eval\.pt2 beside it/);
  const fixed = await edited(
    ({ program }) => (program.graph_module.graph.tensor_values.input.sizes[0] = { as_int: 2 }),
  );
  await expect(run(fixed)).rejects.toThrow("has a fixed batch size");
  await expect(run(rank.path("absent.pt2"))).rejects.toThrow("or of a .pt2 file");
});
