// Two steps of each, against its formula in plain arithmetic.
import { nn } from "torch-distributor/torch";
import { expect, test } from "vitest";
import { readOptimizer } from "#lib/federated/config/optimizer.js";
import { ConfigContext, Section } from "#lib/federated/config/section.js";
import { ConfigSource } from "#lib/federated/config/source.js";
import { doubles } from "./helpers/line.js";
import { closeTo } from "./helpers/runs.js";

const [LR, DECAY] = [0.1, 0.05];
const START = [3, -4];
const GRADIENTS = [
  [1e-5, 2],
  [3e-5, -1],
];

const norm = (vector) => Math.hypot(...vector);
const each = (element) => [0, 1].map(element);
const decayed = (g, w) => each((i) => g[i] + DECAY * w[i]);

function moments(state, g) {
  state.m = each((i) => 0.9 * (state.m?.[i] ?? 0) + 0.1 * g[i]);
  state.v = each((i) => 0.999 * (state.v?.[i] ?? 0) + 0.001 * g[i] ** 2);
  return each((i) => state.m[i] / (Math.sqrt(state.v[i]) + 1e-6));
}

const FORMULAS = {
  "type: adam"(w, g, state, t) {
    moments(state, decayed(g, w));
    const { m, v } = state;
    return each((i) => w[i] - (LR * m[i]) / (1 - 0.9 ** t) / (Math.sqrt(v[i] / (1 - 0.999 ** t)) + 1e-8));
  },
  "type: adamax"(w, g, state, t) {
    moments(state, decayed(g, w));
    state.u = each((i) => Math.max(0.999 * (state.u?.[i] ?? 0), Math.abs(decayed(g, w)[i]) + 1e-8));
    return each((i) => w[i] - (LR * state.m[i]) / (1 - 0.9 ** t) / state.u[i]);
  },
  "type: adamW"(w, g, state, t) {
    const [direction, rate] = [moments(state, g), (LR * Math.sqrt(1 - 0.999 ** t)) / (1 - 0.9 ** t)];
    return each((i) => (w[i] - rate * direction[i]) * (1 - LR * DECAY));
  },
  "type: lamb"(w, g, state) {
    const step = decayed(moments(state, g), w);
    return each((i) => w[i] - (LR * norm(w) * step[i]) / norm(step));
  },
  "type: lars, momentum: 0.5"(w, g, state) {
    const trust = (0.001 * norm(w)) / (norm(g) + DECAY * norm(w));
    state.m = each((i) => 0.5 * (state.m?.[i] ?? 0) + trust * decayed(g, w)[i]);
    return each((i) => w[i] - LR * state.m[i]);
  },
  "type: LarsSGD, momentum: 0.75"(w, g, state) {
    const slope = decayed(g, w);
    state.m = state.m ? each((i) => 0.75 * state.m[i] + 0.25 * slope[i]) : slope;
    return each((i) => w[i] - (LR * norm(w) * state.m[i]) / norm(state.m));
  },
};

test.each(Object.keys(FORMULAS))("%s", (settings) => {
  const source = new ConfigSource({ text: `{ ${settings}, weight_decay: ${DECAY} }`, overrides: {} });
  const parameter = new nn.Parameter(doubles(START));
  const optimizer = readOptimizer(new Section(new ConfigContext(source, "."))).make([parameter], LR);
  let expected = START;
  const state = {};
  for (const [index, gradient] of GRADIENTS.entries()) {
    parameter.grad = doubles(gradient);
    optimizer.step();
    expected = FORMULAS[settings](expected, gradient, state, index + 1);
    expect(parameter.toArray()).toEqual(closeTo(expected, 7));
  }
});
