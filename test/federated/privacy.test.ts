import { loadSafetensors, nn } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { ORDERS, renyiDivergence } from "#lib/federated/training/accountant.js";
import line, { USERS, usersOf } from "./helpers/line.js";
import { useRank } from "./helpers/runs.js";

const rank = useRank();

/** Its gradient is 0, so all that moves its 10,000 weights is noise. */
const idle = {
  ...line,
  model() {
    const model = new nn.Linear(100, 100, { bias: false });
    nn.init.zeros_(model.weight);
    return model;
  },
  loss: (model) => model.weight.square().sum(),
  users: { train: () => usersOf(Array(4).fill(USERS[0])) },
};

const gaussianScale = Math.sqrt(2 * Math.log(1.25 / 1e-5));
const local = { enable_local_dp: true, eps: 2, delta: 1e-5, max_grad: 3, min_weight: 4, max_weight: 4 };
const global = { ...local, eps: -1, enable_global_dp: true, global_sigma: 1.5 };

describe.each(["FedAvg", "FedProx", "DGA"])("under %s", (strategy) => {
  async function expectNoise(dp_config, deviation) {
    const { models } = await rank.run({ strategy, dp_config }, { task: idle });
    const { weight } = await loadSafetensors(models.latest);
    expect(weight.std().item() / deviation).toBeCloseTo(1, 1);
  }

  test("each client adds noise of its own", async () => {
    // DGA's weight is private too, which widens the sensitivity from 3 to hypot(3, 4).
    const sensitivity = strategy === "DGA" ? 5 : 3;
    await expectNoise(local, (sensitivity * gaussianScale) / 2 / Math.sqrt(4));
  });

  test("the server adds noise to the average", () => expectNoise(global, (1.5 * 3) / 4));
});

/** The divergence of a Gaussian from its mixture with a shifted one, by the rectangle rule. */
function integrated(order, rate, sigma) {
  const step = 0.01;
  let moment = 0;
  for (let z = -15 * sigma; z < 15 * sigma + order; z += step) {
    const density = Math.exp(-(z ** 2) / (2 * sigma ** 2)) / (sigma * Math.sqrt(2 * Math.PI));
    moment += step * density * (1 - rate + rate * Math.exp((2 * z - 1) / (2 * sigma ** 2))) ** order;
  }
  return Math.log(moment) / (order - 1);
}

describe("the epsilon spent", () => {
  test.each([
    [2, 0.1, 1],
    [8, 0.01, 1.1],
    [16, 0.5, 2],
    [5, 1, 3],
  ])("agrees with numerical integration at order %d, rate %d and sigma %d", (order, rate, sigma) => {
    expect(renyiDivergence(order, rate, sigma)).toBeCloseTo(integrated(order, rate, sigma), 8);
  });

  test.each([
    ["global", global, 1.5],
    ["local", local, (Math.SQRT2 * gaussianScale) / 2],
  ])("grows by round with %s noise", async (_, dp_config, sigma) => {
    const rounds = { "server_config.max_iteration": 3, "server_config.num_clients_per_iteration": 2 };
    const { history } = await rank.run({ ...rounds, dp_config }, { task: idle });
    for (const round of [1, 2, 3]) {
      const bounds = ORDERS.filter((order) => order < 15 * sigma).map(
        (order) => round * integrated(order, 0.5, sigma) + Math.log(1e5) / (order - 1),
      );
      expect(history[round]["privacy/epsilon"]).toBeCloseTo(Math.min(...bounds), 6);
    }
  });

  test("is not claimed for clipping alone", async () => {
    const { history } = await rank.run({ dp_config: { ...local, eps: -1 } }, { task: idle });
    expect(Object.keys(history[1])).not.toContain("privacy/epsilon");
  });
});
