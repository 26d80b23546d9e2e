import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runFederated } from "torch-distributor/federated";
import { loadSafetensors, setNumThreads } from "torch-distributor/torch";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import line from "./line.js";

/** One round of every client, each with all its samples in one batch. */
export const CONFIG = {
  strategy: "FedAvg",
  server_config: { max_iteration: 1, num_clients_per_iteration: 0, initial_lr_client: 0.1 },
  client_config: { data_config: { train: { max_grad_norm: null } } },
};

/** Settings that use every kind of randomness and of state that a run has. */
export const EVERYTHING = {
  strategy: "DGA",
  seed: 7,
  server_config: {
    max_iteration: 8,
    num_clients_per_iteration: "2,5",
    initial_lr_client: 0.1,
    lr_decay_factor: 0.5,
    resume_from_checkpoint: true,
    fall_back_to_best_model: true,
    optimizer_config: { type: "adam", lr: 0.8 },
    annealing_config: { type: "step_lr", step_size: 3, gamma: 0.7 },
  },
  client_config: { quant_thresh: 0.2, quant_anneal: 0.9, data_config: { train: { batch_size: 2 } } },
  dp_config: {
    enable_local_dp: true,
    eps: 50,
    max_grad: 0.5,
    min_weight: 0.01,
    max_weight: 1,
    enable_global_dp: true,
    global_sigma: 0.3,
  },
};

export const closeTo = (values, digits = 12) => values.map((value) => expect.closeTo(value, digits));
export const untimed = (history) => history.map((metrics) => ({ ...metrics, seconds: 0 }));
export const weightsIn = async (file) => (await loadSafetensors(file)).weight.flatten().toArray();

/** The same run with this process as its only rank. */
export async function alone(config, outputPath?) {
  const silenced = vi.spyOn(console, "log").mockImplementation(() => {});
  vi.stubEnv("RANK", "0").stubEnv("WORLD_SIZE", "1");
  try {
    return await runFederated({ config, task: line, outputPath, onWarning() {} });
  } finally {
    vi.stubEnv("RANK", undefined).stubEnv("WORLD_SIZE", undefined);
    silenced.mockRestore();
  }
}

export function expectSameHistory(found, expected) {
  const near = (metrics) => Object.entries(metrics).map(([name, value]) => [name, expect.closeTo(value, 10)]);
  expect(untimed(found).map(Object.entries)).toEqual(untimed(expected).map(near));
}

/** Makes the test's own process the only rank of a job, as torchrun would, which saves starting one. */
export function useRank() {
  let runs = 0;
  const rank = {
    folder: "",
    /** Those about the data and the model, which do not go to `onWarning`. */
    printedWarnings: [],
    path: (...names) => join(rank.folder, ...names),
    write(name, content) {
      mkdirSync(dirname(rank.path(name)), { recursive: true });
      writeFileSync(rank.path(name), content);
      return rank.path(name);
    },
    async run(overrides = {}, options = {}) {
      const warnings = [];
      const result = await runFederated({
        config: CONFIG,
        task: line,
        overrides,
        dataPath: rank.folder,
        outputPath: rank.path(`run${runs++}`),
        onWarning: (warning) => warnings.push(warning),
        ...options,
      });
      return { ...result, warnings };
    },
    weights: async (overrides, options = {}) => weightsIn((await rank.run(overrides, options)).models.latest),
  };

  beforeEach(() => {
    rank.folder = temporaryFolder("federated-test-");
    setNumThreads(1);
    vi.stubEnv("RANK", "0");
    vi.stubEnv("WORLD_SIZE", "1");
    vi.spyOn(console, "log").mockImplementation(() => {});
    rank.printedWarnings = [];
    vi.spyOn(console, "warn").mockImplementation((_format, message) => rank.printedWarnings.push(message));
  });
  afterEach(() => {
    vi.unstubAllEnvs();
    vi.restoreAllMocks();
  });
  return rank;
}
