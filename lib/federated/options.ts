import { statSync } from "node:fs";
import { relative, resolve } from "node:path";
import type { DistributorOptions } from "../jobs/launcher/options.js";
import { isNodeFile } from "../jobs/launcher/target.js";
import { importWithDefault } from "../payload/decode/modules.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { checkFunction, choiceOf } from "../support/validation/checks.js";
import { type Checked, readOptions, required, type Rule } from "../support/validation/options.js";
import { checkPath, checkPathOrEmpty } from "../support/validation/path.js";
import { isObject, isRecord } from "../support/validation/records.js";
import { type ConfigText, toYaml } from "./config/source.js";
import { readText } from "./data/text.js";
import type { Backend, RunSpec } from "./experiment.js";
import type { FederatedTask, TaskFactory } from "./task.js";
import { findExportedFiles } from "./tasks/exported.js";
import { BUILT_IN_TASKS, type BuiltInTask } from "./tasks/index.js";
import type { RoundMetrics } from "./training/rank.js";

export interface FederatedOptions {
  /** A YAML file in FLUTE's format, or the same as an object. */
  config: string | URL | Record<string, unknown>;
  /** Values that replace the config's, such as `{ "server_config.max_iteration": 10 }`. */
  overrides?: Record<string, unknown>;
  /** A built-in task's name, an exported classifier (.pt2), a module whose default export is a task, or the task. */
  task: BuiltInTask | (string & {}) | URL | FederatedTask | TaskFactory;
  /** What the config's paths are relative to. The default is the working directory. */
  dataPath?: string | URL;
  /** Where the models, metrics and checkpoints go. Without it, nothing is kept. */
  outputPath?: string | URL;
  /** What carries the ranks' tensors. The default is `"auto"`. */
  backend?: Backend;
  /** How many processes, and where. */
  distributor?: Omit<DistributorOptions, "storagePath" | "checkpointConfig" | "cwd">;
  /**
   * Gets each round's metrics. The next round waits for what it returns. If it throws, the run ends with that error.
   */
  onRound?: (metrics: RoundMetrics) => unknown;
  /** Gets each warning about the config. By default they go to stderr. */
  onWarning?: (message: string) => void;
}

export const BACKENDS: Backend[] = ["auto", "shm", "gloo", "nccl"];

const isPath = (value: unknown) => typeof value === "string" || value instanceof URL;

const FEDERATED_CHECKS: Record<keyof FederatedOptions, Rule> = {
  config: required((name, value) => {
    if (isPath(value)) return checkPath(name, value);
    if (isRecord(value)) return value;
    throw invalidArgument(name, "a YAML file's path, or an object", value);
  }),
  overrides(name, value) {
    if (!isObject(value)) throw invalidArgument(name, "an object with dotted keys", value);
  },
  task: (name, value) => (isPath(value) ? checkPathOrEmpty(name, value) : undefined),
  dataPath: checkPathOrEmpty,
  outputPath: checkPath,
  backend: choiceOf(BACKENDS),
  distributor(name, value) {
    if (!isObject(value)) throw invalidArgument(name, "TorchDistributor's options", value);
    if (value.checkpointConfig)
      throw new TypeError("A federated run takes no checkpointConfig: it keeps its latest checkpoint.");
    for (const [theirs, ours] of Object.entries({ storagePath: "outputPath", cwd: "dataPath" })) {
      if (theirs in value)
        throw new TypeError(`A federated run takes ${ours}, not the distributor's ${theirs}.`);
    }
  },
  onRound: checkFunction,
  onWarning: checkFunction,
};

export function readFederatedOptions(options: FederatedOptions): Checked<FederatedOptions> {
  return readOptions("runFederated()", options, FEDERATED_CHECKS);
}

function readConfig({ config, overrides = {} }: Checked<FederatedOptions>): ConfigText {
  if (typeof config === "string") return { file: config, text: readText(config), overrides };
  return { text: toYaml(config), overrides };
}

async function findTask(name: Checked<FederatedOptions>["task"]): Promise<RunSpec["task"]> {
  if (typeof name !== "string") return { default: name };
  if (Object.hasOwn(BUILT_IN_TASKS, name)) return name as BuiltInTask;
  const isExported = name.endsWith(".pt2");
  if (!(isExported || isNodeFile(name)) || !statSync(name, { throwIfNoEntry: false })?.isFile()) {
    const builtIn = Object.keys(BUILT_IN_TASKS).join(", ");
    throw invalidArgument(
      "task",
      `one of ${builtIn}, or the path of a TypeScript or JavaScript module or of a .pt2 file`,
      name,
    );
  }
  // As with dataPath, a relative path lets the files be sent to a cluster.
  if (isExported) return findExportedFiles(relative(".", name));
  const module = (await importWithDefault(resolve(name))) as { default: FederatedTask | undefined };
  if (module.default === undefined) throw new TypeError(`${name} must have a task as its default export.`);
  return module;
}

export async function toRunSpec(options: Checked<FederatedOptions>): Promise<RunSpec> {
  const { dataPath = ".", backend = "auto" } = options;
  return {
    config: readConfig(options),
    task: await findTask(options.task),
    // On a cluster, the files arrive around another working directory.
    dataPath: relative(".", dataPath),
    backend,
  };
}
