import * as fs from "node:fs";
import { join } from "node:path";
import { nn } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import line from "./helpers/line.js";
import { closeTo, EVERYTHING, untimed, useRank, weightsIn } from "./helpers/runs.js";

const rank = useRank();

const run = (overrides = {}, options = {}) =>
  rank.run(overrides, { config: EVERYTHING, outputPath: rank.path("out"), ...options });
const list = (folder) =>
  fs
    .readdirSync(rank.path("out", folder))
    .filter((name) => name !== ".checkpoints.json")
    .sort();

function stopAfter(last) {
  const onRound = ({ round }) => (round === last ? Promise.reject(new Error("stopped")) : undefined);
  return { onRound };
}

test("the output has the models, the metrics, the config and one checkpoint", async () => {
  const { history, best, models } = await run({ "server_config.model_backup_freq": 3 });
  const names = ["best_val_loss", "epoch0", "epoch3", "epoch6", "latest"];
  expect(list("models")).toEqual(names.map((name) => `${name}_model.safetensors`));
  expect(list("checkpoints")).toHaveLength(1);
  expect(best.value).toBe(Math.min(...history.map((metrics) => metrics["val/loss"])));
  expect(await weightsIn(models.best)).toEqual(await weightsIn(models.latest));

  const lines = fs.readFileSync(rank.path("out/log/metrics.jsonl"), "utf8").trimEnd().split("\n");
  expect(lines.map((text) => JSON.parse(text))).toEqual(history);
  const again = await rank.run({}, { config: rank.path("out/log/config.yaml") });
  expect(untimed(again.history)).toEqual(untimed(history));
});

describe("a run that was stopped", () => {
  test.each([
    ["privacy", {}],
    ["checkpoints that are rare", { "server_config.checkpoint_freq": 3 }],
    ["stale updates", { dp_config: {}, "server_config.stale_prob": 0.5 }],
    ["a plateau schedule", { "server_config.annealing_config": { type: "val_loss", patience: 0 } }],
    ["LarsSGD", { "server_config.optimizer_config": { type: "LarsSGD", lr: 0.2, momentum: 0.9 } }],
    ["adamW", { "server_config.optimizer_config": { type: "adamW", lr: 0.2 } }],
  ])("resumes to the same result, with %s", async (_, overrides) => {
    const unbroken = await rank.run(overrides, { config: EVERYTHING });
    await expect(run(overrides, stopAfter(4))).rejects.toThrow("stopped");
    const rounds = [];
    const resumed = await run(overrides, { onRound: ({ round }) => rounds.push(round) });
    expect(rounds[0]).toBe("server_config.checkpoint_freq" in overrides ? 4 : 5);
    expect(untimed(resumed.history)).toEqual(untimed(unbroken.history));
    expect(await weightsIn(resumed.models.latest)).toEqual(await weightsIn(unbroken.models.latest));
  });

  test("is not resumed with another optimizer", async () => {
    await run({ "server_config.max_iteration": 1 });
    await expect(run({ "server_config.optimizer_config.lr": 2 })).rejects.toThrow(
      'was made with server_config.optimizer_config: {"type":"adam","lr":0.8}',
    );
  });

  test.each([
    ["other names", () => new nn.Sequential(line.model()), "it lacks 0.weight; the model has no weight"],
    ["other shapes", () => new nn.Linear(3, 2, { bias: false, dtype: "float64" }), "[1, 3], not [2, 3]"],
  ])("is set aside, not resumed, by a model with %s", async (_, model, difference) => {
    const before = await weightsIn((await run()).models.latest);
    const task = { ...line, model, loss: (module, [x]) => module.forward(x).square().mean() };
    const { history } = await run(
      { "server_config.max_iteration": 1, "server_config.optimizer_config.lr": 2 },
      { task },
    );
    expect(history.map(({ round }) => round)).toEqual([0, 1]);
    expect(rank.printedWarnings).toContainEqual(expect.stringContaining(difference));
    expect(await weightsIn(rank.path("out/previous-1/models/latest_model.safetensors"))).toEqual(before);
    expect(fs.readFileSync(rank.path("out/previous-1/log/config.yaml"), "utf8")).toContain(
      "max_iteration: 8",
    );
    expect([list("previous-1/checkpoints"), list("checkpoints")]).toEqual([
      ["checkpoint_000008"],
      ["checkpoint_000001"],
    ]);
  });

  test("is set aside by one that starts afresh, and the user's own files stay", async () => {
    rank.write("out/models/words.vocab", "");
    const before = await weightsIn((await run()).models.latest);
    const { history } = await run({
      "server_config.resume_from_checkpoint": false,
      "server_config.max_iteration": 1,
    });
    expect(history).toHaveLength(2);
    expect(await weightsIn(rank.path("out/previous-1/models/latest_model.safetensors"))).toEqual(before);
    expect(list("models")).toContain("words.vocab");
  });
});

test("a second run is kept out of a folder that is in use", async () => {
  await expect(run({}, { onRound: () => run() })).rejects.toThrow("Another run is writing to");
});

describe("a checkpoint of version 1", () => {
  const install = () => {
    const checkpoint = rank.path("out/checkpoints/checkpoint_000004");
    fs.cpSync(join(import.meta.dirname, "fixtures/version-1"), checkpoint, { recursive: true });
    return checkpoint;
  };

  test("still resumes", async () => {
    install();
    const [resumed, unbroken] = [await run(), await rank.run({}, { config: EVERYTHING })];
    expect(console.log).toHaveBeenCalledWith("resuming after round 4");
    for (const name of ["val/loss", "privacy/epsilon", "lr/client", "lr/server"]) {
      const [found, expected] = [resumed, unbroken].map(({ history }) =>
        history.slice(1).map((row) => row[name]),
      );
      expect(found).toEqual(closeTo(expected, 4));
    }
  });

  test.each([
    ['{ "version": 2 }', /has version 2\. Upgrade/],
    ['{ "version": 1 }', /status\.json is damaged/],
    [
      '{ "version": 1, "round": 4, "setbacks": 0, "privacySpent": [], "settings": {}, "best": { "value": "n/a" } }',
      /status\.json is damaged/,
    ],
    ["null", /status\.json is damaged/],
  ])("is refused if its status is %s", async (status, message) => {
    fs.writeFileSync(join(install(), "status.json"), status);
    await expect(run()).rejects.toThrow(message);
  });
});
