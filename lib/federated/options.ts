import { statSync } from "node:fs";
import { relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { DistributorOptions } from "../jobs/launcher/options.js";
import { isNodeFile } from "../jobs/launcher/target.js";
import { importModule } from "../payload/decode/modules.js";
import { checkOneOf, checkType, invalidArgument } from "../support/validation/arguments.js";
import { checkPath } from "../support/validation/checks.js";
import { checkOptions } from "../support/validation/options.js";
import { isRecord } from "../support/validation/records.js";
import { type ConfigText, toYaml } from "./config/source.js";
import { readText } from "./data/text.js";
import type { Backend, Recipe } from "./experiment.js";
import type { FederatedTask, TaskFactory } from "./task.js";
import { BUILT_IN_TASKS, type BuiltInTask } from "./tasks/index.js";
import type { RoundMetrics } from "./training/rank.js";

export interface FederatedOptions {
  /** A YAML file in FLUTE's format, or the same as an object. */
  config: string | URL | Record<string, unknown>;
  /** Values that replace the config's, such as `{ "server_config.max_iteration": 10 }`. */
  overrides?: Record<string, unknown>;
  /** A built-in task's name, a module whose default export is a task, or the task itself. */
  task: BuiltInTask | (string & {}) | URL | FederatedTask | TaskFactory;
  /** What the config's paths are relative to. The default is the working directory. */
  dataPath?: string;
  /** Where the models, metrics and checkpoints go. Without it, nothing is kept. */
  outputPath?: string;
  /** The default is `"auto"`. */
  backend?: Backend;
  /** How many processes, and where. */
  distributor?: Omit<DistributorOptions, "storagePath" | "cwd">;
  /** The next round waits for what it returns. If it throws, the run ends with that error. */
  onRound?: (metrics: RoundMetrics) => unknown;
  /** Gets each warning about the config. By default they go to stderr. */
  onWarning?: (message: string) => void;
}

export const BACKENDS: Backend[] = ["auto", "shm", "gloo", "nccl"];

const NAMES = [
  "config",
  "overrides",
  "task",
  "dataPath",
  "outputPath",
  "backend",
  "distributor",
  "onRound",
  "onWarning",
];

const toPath = (file: string | URL) => (file instanceof URL ? fileURLToPath(file) : file);

function readConfig({ config, overrides = {} }: FederatedOptions): ConfigText {
  if (!isRecord(overrides)) throw invalidArgument("overrides", "an object with dotted keys", overrides);
  if (typeof config === "string" || config instanceof URL) {
    return { file: toPath(config), text: readText(toPath(config)), overrides };
  }
  if (!isRecord(config)) throw invalidArgument("config", "a YAML file's path, or an object", config);
  return { text: toYaml(config), overrides };
}

async function findTask(task: FederatedOptions["task"]): Promise<Recipe["task"]> {
  if (typeof task !== "string" && !(task instanceof URL)) return { default: task };
  const name = toPath(task);
  if (Object.hasOwn(BUILT_IN_TASKS, name)) return name as BuiltInTask;
  if (!isNodeFile(name) || !statSync(name, { throwIfNoEntry: false })?.isFile()) {
    const builtIn = Object.keys(BUILT_IN_TASKS).join(", ");
    throw invalidArgument(
      "task",
      `one of ${builtIn}, or the path of a TypeScript or JavaScript module`,
      name,
    );
  }
  const module = (await importModule({ file: resolve(name), loader: "import" })) as {
    default?: FederatedTask;
  };
  if (module.default === undefined) throw new TypeError(`${name} must have a task as its default export.`);
  return module;
}

export async function toRecipe(options: FederatedOptions): Promise<Recipe> {
  checkOptions("runFederated()", options, NAMES);
  const { dataPath = ".", outputPath, backend = "auto", distributor = {} } = options;
  checkType("dataPath", dataPath, "string");
  if (outputPath !== undefined) checkPath("outputPath", outputPath);
  checkOneOf("backend", backend, BACKENDS);
  for (const name of ["onRound", "onWarning"] as const) {
    if (options[name] !== undefined) checkType(name, options[name], "function");
  }
  if (!isRecord(distributor)) throw invalidArgument("distributor", "TorchDistributor's options", distributor);
  for (const [name, ours] of Object.entries({ storagePath: "outputPath", cwd: "dataPath" })) {
    if (name in distributor)
      throw new TypeError(`A federated run takes ${ours}, not the distributor's ${name}.`);
  }
  return {
    config: readConfig(options),
    task: await findTask(options.task),
    // On a cluster, the files arrive around another working directory.
    dataPath: relative(".", dataPath),
    backend,
  };
}
