import { ConfigContext, Section } from "./config/section.js";
import { dataSection, readSettings, type Settings } from "./config/settings.js";
import { ConfigSource, type ConfigText } from "./config/source.js";
import { unreadKeys } from "./config/unread.js";
import { checkTask, type FederatedTask, type TaskFactory } from "./task.js";
import { exportedClassifier, type ExportedFiles } from "./tasks/exported.js";
import { BUILT_IN_TASKS, type BuiltInTask } from "./tasks/index.js";

export type Backend = "auto" | "shm" | "gloo" | "nccl";

/** What the driver sends to each rank. A task's module travels by reference, and the rest by value. */
export interface RunSpec {
  config: ConfigText;
  task: BuiltInTask | { default: FederatedTask | TaskFactory | undefined } | ExportedFiles;
  dataPath: string;
  backend: Backend;
}

export interface Experiment {
  settings: Settings;
  task: FederatedTask;
  source: ConfigSource;
  warnings: string[];
  /** The data that the ranks will read. */
  files: string[];
}

function taskOf({ task }: RunSpec, context: ConfigContext): FederatedTask | TaskFactory | undefined {
  if (typeof task === "string") return BUILT_IN_TASKS[task];
  if ("default" in task) return task.default;
  for (const file of [task.model, task.evaluation]) if (file) context.files.add(file);
  return (config) => exportedClassifier(task, config);
}

/** Reads and checks the config. The driver does so before any process starts, and then each rank for itself. */
export async function readExperiment(spec: RunSpec): Promise<Experiment> {
  const context = new ConfigContext(new ConfigSource(spec.config), spec.dataPath);
  const root = new Section(context);
  const given = taskOf(spec, context);
  const task =
    typeof given === "function"
      ? await given({
          model: root.section("model_config"),
          data: {
            train: dataSection(root, "train"),
            val: dataSection(root, "val"),
            test: dataSection(root, "test"),
          },
          findFile: (path) => context.findFile(path),
        })
      : given;
  checkTask(task);
  const settings = readSettings(root, task);
  return {
    settings,
    task,
    source: context.source,
    warnings: [...context.warnings, ...unreadKeys(root)],
    files: [...context.files],
  };
}
