// Each round is checked against the same sums in plain arithmetic.
import { data, loadSafetensors, nn, saveSafetensors, tensor } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { balance } from "#lib/federated/training/sampling.js";
import line, { doubles, START, USERS, usersOf } from "./helpers/line.js";
import { closeTo, useRank, weightsIn } from "./helpers/runs.js";

const rank = useRank();

const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const minus = (a, b, scale = 1) => a.map((value, index) => value - scale * b[index]);
const scaled = (vector, scale) => vector.map((value) => value * scale);
/** PyTorch's clipping of gradients adds 1e-6 to their norm. */
const clipped = (vector, bound, eps = 1e-6) =>
  scaled(vector, Math.min(1, bound / (Math.hypot(...vector) + eps)));
const errorsOf = (w, { x, y }) => x.map((row, index) => sum(row.map((value, j) => value * w[j])) - y[index]);
const lossOf = (w, user) => mean(errorsOf(w, user).map((error) => error ** 2));

/** Three steps of gradient descent, each on all the user's samples. */
function trainDirectly(user, start, { mu = 0, bound = Infinity } = {}) {
  let w = start;
  const [losses, gradients] = [[], []];
  for (let step = 0; step < 3; step++) {
    const errors = errorsOf(w, user);
    const slope = w.map((_, j) => 2 * mean(errors.map((e, i) => e * user.x[i][j])) + mu * (w[j] - start[j]));
    losses.push(lossOf(w, user));
    gradients.push(clipped(slope, bound));
    w = minus(w, gradients.at(-1), 0.1);
  }
  return { update: minus(start, w), samples: 3 * user.x.length, losses, gradients: gradients.flat() };
}

const bySamples = ({ samples }) => samples;
const byLoss = ({ losses, samples }) => Math.exp(-sum(losses) / samples);

function averageUpdate(
  start,
  { weigh = bySamples, send = (update) => update, users = USERS, ...options } = {},
) {
  const clients = users.map((user) => trainDirectly(user, start, options));
  const total = sum(clients.map(weigh));
  return start.map((_, j) => sum(clients.map((client) => weigh(client) * send(client.update)[j])) / total);
}

const afterRound = (options = {}) => closeTo(minus(START, averageUpdate(START, options)));
const run = (overrides, options = {}) => rank.run({ "client_config.num_epochs": 3, ...overrides }, options);
const weights = async (overrides, options = {}) => weightsIn((await run(overrides, options)).models.latest);

describe.each([
  ["FedAvg", {}, {}],
  ["FedProx", { "client_config.mu": 0.7 }, { mu: 0.7 }],
  ["DGA", {}, { weigh: byLoss }],
])("one round of %s", (strategy, settings, directly) => {
  const weightsWith = (overrides) => weights({ strategy, ...settings, ...overrides });

  test("equals the sums done directly", async () => {
    expect(await weightsWith({})).toEqual(afterRound(directly));
  });

  test("clips each gradient", async () => {
    const found = await weightsWith({ "client_config.data_config.train.max_grad_norm": 0.8 });
    expect(found).toEqual(afterRound({ ...directly, bound: 0.8 }));
  });

  test("clips each update for privacy", async () => {
    const found = await weightsWith({ dp_config: { enable_local_dp: true, eps: -1, max_grad: 0.6 } });
    expect(found).toEqual(afterRound({ ...directly, send: (update) => clipped(update, 0.6, 0) }));
  });

  test("quantizes each update", async () => {
    function send(update) {
      const [least, smallest] = [Math.min(...update), Math.min(...update.map(Math.abs))];
      const step = (Math.max(...update) - least) / 3;
      return update.map((value) =>
        Math.abs(value) === smallest ? 0 : least + step * Math.round((value - least) / step),
      );
    }
    const found = await weightsWith({ "client_config.quant_thresh": 0.3, "client_config.quant_bits": 2 });
    expect(found).toEqual(afterRound({ ...directly, send }));
  });
});

const meanSquare = (values) => mean(values.map((value) => value ** 2));

test.each([
  ["mag_mean_loss", false, ({ gradients }) => mean(gradients)],
  ["mag_var_loss", false, ({ gradients }) => meanSquare(gradients) - mean(gradients) ** 2],
  ["mag_loss", false, ({ gradients }) => Math.sqrt(meanSquare(gradients))],
  ["mag_loss", true, ({ update }) => Math.sqrt(meanSquare(update))],
])("DGA weighs by %s, with stats_on_smooth_grad %s", async (name, smooth, statistic) => {
  const found = await weights({
    strategy: "DGA",
    "server_config.weight_train_loss": name,
    "server_config.softmax_beta": 2,
    "client_config.stats_on_smooth_grad": smooth,
  });
  const weigh = (client) => Math.min(Math.exp(-2 * statistic(client)), 100);
  expect(found).toEqual(afterRound({ weigh }));
});

test("DGA's mean weighs all clients alike", async () => {
  const found = await weights({ strategy: "DGA", "server_config.aggregate_median": "mean" });
  expect(found).toEqual(afterRound({ weigh: () => 1 }));
});

describe("the server", () => {
  test("gives its optimizer the clipped average as a gradient, and follows its schedule", async () => {
    const found = await weights({
      "server_config.max_iteration": 3,
      "server_config.optimizer_config": { type: "sgd", lr: 0.8, momentum: 0.5 },
      "server_config.annealing_config": { type: "step_lr", step_size: 2, gamma: 0.25 },
      "server_config.data_config.train.max_grad_norm": 0.1,
    });
    let [w, velocity] = [START, [0, 0, 0]];
    for (const lr of [0.8, 0.8, 0.2]) {
      velocity = minus(clipped(averageUpdate(w), 0.1), velocity, -0.5);
      w = minus(w, velocity, lr);
    }
    expect(found).toEqual(closeTo(w));
  });

  test.each([
    [{ type: "multi_step_lr", milestones: [1, 3], gamma: 0.5 }, [1, 0.5, 0.5, 0.25]],
    [
      { type: "rampup-keep-expdecay-keep", peak_lr: 0.4, floor_lr: 0.1, sr: 2, si: 3, sf: 5 },
      [0, 0.2, 0.4, 0.4, 0.2, 0.1, 0.1],
    ],
    // No round is better by all of the last loss, so each one after the first counts as a plateau.
    [{ type: "val_loss", factor: 0.5, patience: 1, threshold: 1 }, [1, 1, 0.5, 0.5, 0.25]],
  ])("anneals by %j", async (schedule, rates) => {
    const { history } = await run({
      "server_config.max_iteration": rates.length,
      "server_config.annealing_config": schedule,
    });
    expect(history.slice(1).map((metrics) => metrics["lr/server"])).toEqual(closeTo(rates));
  });

  test("takes a stale update a round late", async () => {
    const stale = (rounds) =>
      weights({ "server_config.stale_prob": 1, "server_config.max_iteration": rounds });
    expect(await stale(1)).toEqual(START);
    expect(await stale(2)).toEqual(afterRound());
  });

  test("falls back to the best model, and lowers the clients' rate, when validation gets worse", async () => {
    const { history, best, models } = await run({
      "server_config.max_iteration": 2,
      "server_config.optimizer_config.lr": 1000,
      "server_config.fall_back_to_best_model": true,
      "server_config.lr_decay_factor": 0.5,
    });
    expect(best).toEqual({ round: 0, value: history[0]["val/loss"] });
    expect(history.map((metrics) => metrics["lr/client"])).toEqual([undefined, 0.1, 0.05]);
    expect([await weightsIn(models.latest), await weightsIn(models.best)]).toEqual([START, START]);
  });

  test("leaves out a client whose training diverged, and says so", async () => {
    const users = { train: () => usersOf([...USERS, { x: [[1, 1, 1]], y: [Infinity] }]) };
    const { history, models } = await run({}, { task: { ...line, users } });
    expect(await weightsIn(models.latest)).toEqual(afterRound());
    expect(history[1]).toMatchObject({ "train/clients": 7, "train/dropped": 1 });
    expect(console.log).toHaveBeenLastCalledWith(expect.stringContaining("dropped 1 clients"));
  });
});

describe("clients", () => {
  async function drawn(overrides) {
    const rounds = [[]];
    const dataset = (samples, split) => {
      if (split === "train") rounds.at(-1).push(samples.x.length);
      return line.dataset(samples);
    };
    const options = { task: { ...line, dataset }, outputPath: undefined, onRound: () => rounds.push([]) };
    await rank.run({ "server_config.max_iteration": 30, ...overrides }, options);
    return rounds.slice(1, -1);
  }

  test("are drawn evenly, without replacement, as the seed says", async () => {
    const two = { "server_config.num_clients_per_iteration": 2 };
    const rounds = await drawn(two);
    expect(new Set(rounds.map((round) => new Set(round).size))).toEqual(new Set([2]));
    for (const { x } of USERS)
      expect(rounds.filter((round) => round.includes(x.length)).length).toBeGreaterThan(3);
    expect(await drawn(two)).toEqual(rounds);
    expect(await drawn({ ...two, seed: 1 })).not.toEqual(rounds);
  });

  test("vary in number within a range", async () => {
    const rounds = await drawn({ "server_config.num_clients_per_iteration": "2, 4" });
    expect(new Set(rounds.map(({ length }) => length))).toEqual(new Set([2, 3, 4]));
  });

  test("stop at desired_max_samples", async () => {
    const { history } = await rank.run({
      "client_config.data_config.train": { batch_size: 2, desired_max_samples: 3 },
    });
    expect(history[1]["train/samples"]).toBe(1 + 2 + 3 + 4 + 4 + 4);
  });

  test("are spread over the ranks by their sizes", () => {
    expect(balance([1, 9, 2, 3, 4, 1], (size) => size, 2).map(sum)).toEqual([10, 10]);
  });
});

test("metrics are means over samples, of the right split, in the rounds that are due", async () => {
  const task = {
    ...line,
    metrics: (_, [x]) => ({ rows: x.size(0) }),
    goals: { rows: "max" },
    users: { ...line.users, test: () => usersOf(USERS.slice(0, 1)) },
  };
  const every = { max_iteration: 3, initial_lr_client: 0.1, val_freq: 2, rec_freq: 3 };
  const { history, models } = await run({ server_config: every }, { task });
  const squares = USERS.flatMap((user) => errorsOf(START, user));
  expect(history[0]["val/loss"]).toBeCloseTo(meanSquare(squares), 12);
  expect(history[0]["val/rows"]).toBeCloseTo(91 / 21, 12);
  expect(history[3]["test/loss"]).toBeCloseTo(lossOf(await weightsIn(models.latest), USERS[0]), 12);
  const roundsWith = (name) => history.filter((metrics) => name in metrics).map(({ round }) => round);
  expect([roundsWith("val/loss"), roundsWith("test/loss")]).toEqual([[0, 2], [3]]);
});

describe("the model", () => {
  const task = {
    model: () => new nn.Sequential({ norm: new nn.BatchNorm1d(1), out: new nn.Linear(1, 1) }),
    loss: (model, [x]) => model.forward(x).sub(1).square().mean(),
    dataset: ({ x }) => new data.TensorDataset(tensor(x)),
    users: { train: () => usersOf([{ x: [[1], [3]] }, { x: [[4], [6], [8]] }]) },
  };
  const stateAfter = async (overrides) =>
    loadSafetensors((await rank.run(overrides, { task })).models.latest);

  test("has its running statistics averaged, whatever the server's optimizer", async () => {
    const state = await stateAfter({ "server_config.optimizer_config": { type: "adam", lr: 3 } });
    expect(state["norm.running_mean"].item()).toBeCloseTo((0.1 * (2 * 2 + 3 * 6)) / 5);
  });

  test("keeps a frozen layer as it was", async () => {
    const before = await stateAfter({ "server_config.max_iteration": 0 });
    const after = await stateAfter({ "model_config.freeze_layer": "out" });
    const changed = Object.keys(after).filter((key) => !after[key].equal(before[key]));
    expect(changed.sort()).toEqual(["norm.bias", "norm.running_mean", "norm.running_var", "norm.weight"]);
  });

  test("names the line of a frozen layer that the model lacks", async () => {
    const config = rank.write("c.yaml", "strategy: FedAvg\nmodel_config:\n  freeze_layer: wieght\n");
    await expect(rank.run({ "server_config.initial_lr_client": 0.1 }, { config })).rejects.toThrow(
      /c\.yaml:3: model_config\.freeze_layer names "wieght".* Did you mean "weight"\?/,
    );
  });

  test("starts from xavier_normal, or from a file", async () => {
    const none = { "server_config.max_iteration": 0 };
    const state = await stateAfter({ ...none, "model_config.weight_init": "xavier_normal" });
    expect(state["out.bias"].item()).toBe(0);
    await saveSafetensors(rank.path("start.safetensors"), { weight: doubles([[7, 8, 9]]) });
    const found = await weights({ ...none, "model_config.pretrained_model_path": "start.safetensors" });
    expect(found).toEqual([7, 8, 9]);
  });
});
