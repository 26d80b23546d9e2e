/** FLUTE's config, read into what the training needs. */
import type { FederatedTask, Split } from "../task.js";
import { readOptimizer, readSchedule } from "./optimizer.js";
import { readPrivacy } from "./privacy.js";
import type { Section } from "./section.js";

export type Settings = ReturnType<typeof readSettings>;

export type Statistic = "loss" | "mean" | "variance" | "rms";

/** How much a client's update counts. */
export type Weighting =
  { by: "samples" | "nothing" } | { by: "softmax"; beta: number; statistic: Statistic; ofUpdate: boolean };

const positive = { above: 0 };
const atLeastOne = { min: 1 };
const FILE_KEYS = { train: "list_of_train_data", val: "val_data", test: "test_data" };
const STATISTICS = new Map<string, Statistic>([
  ["train_loss", "loss"],
  ["mag_mean_loss", "mean"],
  ["mag_var_loss", "variance"],
  ["mag_loss", "rms"],
]);

export function dataSection(root: Section, split: Split): Section {
  const owner = root.section(split === "train" ? "client_config" : "server_config");
  return owner.section("data_config").section(split);
}

function refuseUnsupported(root: Section): void {
  const [server, client] = [root.section("server_config"), root.section("client_config")];
  root.section("privacy_metrics_config").refuse("apply_metrics", "measures of text leakage");
  server.choice("type", ["model_optimization"]);
  server.refuse("wantRL", "weights from reinforcement learning");
  server.refuse("server_replay_config", "training on the server's own data");
  server.refuse("nbest_task_scheduler", "a schedule of subtasks");
  for (const split of ["train", "val", "test"]) {
    server.section("data_config").section(split).refuse("train_data_server", "training on the server");
  }
  client.choice("type", ["optimization"]);
  client.refuse("ignore_subtask", "the loss of a single subtask");
  client.refuse("ss_config", "scheduled sampling");
  client.refuse("trainer_config", "options of FLUTE's trainer");
  for (const section of [server, client]) {
    if (section.boolean("do_profiling"))
      section.warn("do_profiling", "has no effect. Use Node's --cpu-prof.");
  }
}

function readWeighting(server: Section, client: Section): Weighting {
  if (server.choice("aggregate_median", ["softmax", "mean"]) === "mean") return { by: "nothing" };
  const name = server.string("weight_train_loss") ?? "train_loss";
  const statistic = STATISTICS.get(name.toLowerCase());
  if (!statistic) {
    const known = [...STATISTICS.keys()].join(", ");
    server.warn("weight_train_loss", `is none of ${known}, so as in FLUTE it means mag_loss.`);
  }
  return {
    by: "softmax",
    beta: server.number("softmax_beta") ?? 1,
    statistic: statistic ?? "rms",
    ofUpdate: statistic !== "loss" && (client.boolean("stats_on_smooth_grad") ?? false),
  };
}

/** The fewest and the most clients of a round. FLUTE writes a range as "10,20". */
function readClientCount(server: Section): [number, number] {
  const key = "num_clients_per_iteration";
  const isRange = (value: unknown) => /^[1-9]\d*\s*,\s*[1-9]\d*$/.test(String(value));
  const count =
    server.read<number | string>(
      key,
      'an integer, or a range such as "10,20"',
      (value) => Number.isInteger(value) || isRange(value),
    ) ?? 1;
  if (typeof count === "number") return count > 0 ? [count, count] : [Infinity, Infinity];
  const bounds = String(count).split(",").map(Number);
  return [Math.min(...bounds), Math.max(...bounds)];
}

function readData(root: Section, split: Split, task: FederatedTask) {
  const section = dataSection(root, split);
  const file = section.path(FILE_KEYS[split]);
  const exists = file !== undefined || task.users?.[split] !== undefined;
  if (!exists && split === "train") section.missing(FILE_KEYS.train);
  return { file, exists, batchSize: section.integer("batch_size", atLeastOne) ?? 40 };
}

function readClient(root: Section, isProximal: boolean) {
  const [client, data] = [root.section("client_config"), dataSection(root, "train")];
  const optimizerSection = client.section("optimizer_config");
  const optimizer = readOptimizer(optimizerSection);
  const server = root.section("server_config");
  const lr =
    server.number("initial_lr_client", positive) ?? optimizer.lr ?? server.missing("initial_lr_client");
  if ((optimizer.lr ?? lr) !== lr)
    optimizerSection.warn("lr", "is replaced by server_config.initial_lr_client.");
  const threshold = client.number("quant_thresh", { min: 0, max: 1 });
  return {
    makeOptimizer: optimizer.make,
    lr,
    lrDecay: server.number("lr_decay_factor", positive) ?? 1,
    epochs: client.integer("num_epochs", atLeastOne) ?? 1,
    maxSamples: data.integer("desired_max_samples", atLeastOne) ?? Infinity,
    maxGradNorm: data.raw("max_grad_norm") === undefined ? 5 : data.number("max_grad_norm", positive),
    mu: isProximal ? (client.number("mu", { min: 0 }) ?? 0.001) : 0,
    quantization:
      threshold === undefined
        ? undefined
        : {
            threshold,
            anneal: client.number("quant_anneal", positive) ?? 1,
            bits: client.integer("quant_bits", { min: 1, max: 32 }) ?? 10,
          },
  };
}

function readServer(server: Section, task: FederatedTask) {
  const optimizer = readOptimizer(server.section("optimizer_config"));
  const goals = { loss: "min", ...(task.goals ?? (task.metrics && { acc: "max" })) } as Record<
    string,
    string
  >;
  const metric = server.choice("best_model_criterion", Object.keys(goals)) ?? "loss";
  return {
    makeOptimizer: optimizer.make,
    lr: optimizer.lr ?? 1,
    schedule: readSchedule(server.section("annealing_config")),
    maxGradNorm: server.section("data_config").section("train").number("max_grad_norm", positive),
    criterion: { metric, sign: goals[metric] === "max" ? 1 : -1 },
    fallsBackToBest: server.boolean("fall_back_to_best_model") ?? false,
    /** A checkpoint's state is only good for the settings that made it. */
    fixedByCheckpoint: {
      optimizer_config: server.raw("optimizer_config") ?? null,
      annealing_config: server.raw("annealing_config") ?? null,
      best_model_criterion: metric,
    },
  };
}

export function readSettings(root: Section, task: FederatedTask) {
  refuseUnsupported(root);
  const [model, server] = [root.section("model_config"), root.section("server_config")];
  const strategy = root.choice("strategy", ["FedAvg", "FedProx", "DGA"]) ?? root.missing("strategy");
  const weighting: Weighting =
    strategy === "DGA" ? readWeighting(server, root.section("client_config")) : { by: "samples" };
  const settings = {
    seed: root.integer("seed") ?? 0,
    model: {
      pretrained: model.path("pretrained_model_path"),
      xavier: model.choice("weight_init", ["default", "xavier_normal"]) === "xavier_normal",
      frozen: model.string("freeze_layer"),
    },
    data: {
      train: readData(root, "train", task),
      val: readData(root, "val", task),
      test: readData(root, "test", task),
    },
    weighting,
    privacy: readPrivacy(root.section("dp_config"), weighting.by === "softmax"),
    client: readClient(root, strategy === "FedProx"),
    server: readServer(server, task),
    rounds: server.integer("max_iteration", { min: 0 }) ?? 10_000,
    clientsPerRound: readClientCount(server),
    staleChance: server.number("stale_prob", { min: 0, max: 1 }) ?? 0,
    every: {
      val: server.integer("val_freq", atLeastOne) ?? 1,
      test: server.integer("rec_freq", atLeastOne) ?? 8,
      checkpoint: server.integer("checkpoint_freq", atLeastOne) ?? 1,
      backup: server.integer("model_backup_freq", atLeastOne) ?? 100,
    },
    atStart: { val: server.boolean("initial_val") ?? true, test: server.boolean("initial_rec") ?? false },
    resumes: server.boolean("resume_from_checkpoint") ?? false,
  };

  if (settings.privacy && settings.staleChance > 0) {
    server.fail("stale_prob", "cannot be used with differential privacy, whose accounting goes by rounds.");
  }
  const needValidation = {
    annealing_config: settings.server.schedule?.needsValidation,
    fall_back_to_best_model: settings.server.fallsBackToBest,
    lr_decay_factor: settings.client.lrDecay !== 1,
  };
  for (const [key, needs] of Object.entries(needValidation)) {
    if (needs && !settings.data.val.exists) server.fail(key, "needs data_config.val.val_data.");
  }
  return settings;
}
