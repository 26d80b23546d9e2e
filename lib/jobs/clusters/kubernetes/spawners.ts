import type { FrameworkWrapper } from "../../frameworks/wrapper.js";
import { checkType } from "../../../support/validation/arguments.js";
import { type Check, checkBoolean, choiceOf } from "../../../support/validation/checks.js";
import { readOptions } from "../../../support/validation/options.js";

const BACKENDS = ["native", "kubeflow", "mpi", "trainer"] as const;
export type Backend = (typeof BACKENDS)[number];

export const checkBackend: Check = choiceOf(BACKENDS);

const KINDS = {
  experiment: "Job",
  pytorch: "Job",
  tensorflow: "Job",
  horovod: "Job",
  mxnet: "Job",
  pytorchjob: "PyTorchJob",
  tfjob: "TFJob",
  mpijob: "MPIJob",
  trainjob: "TrainJob",
} as const;

/** A way to get a job's pods. */
export interface Spawner {
  name: keyof typeof KINDS;
  /** The kind of object that makes the pods. */
  kind: (typeof KINDS)[keyof typeof KINDS];
}

export interface SpawnerChoice {
  framework?: string | FrameworkWrapper;
  /** The default is `"native"`. */
  backend?: Backend;
  /** Whether the job has more than one pod. The default is true. */
  distributed?: boolean;
}

/** Kubeflow has no kind for Horovod, and none any longer for MXNet. Its Trainer has no runtime for TensorFlow either. */
const BY_FRAMEWORK = new Map<string | undefined, Record<Exclude<Backend, "mpi">, Spawner["name"]>>([
  ["pytorch", { native: "pytorch", kubeflow: "pytorchjob", trainer: "trainjob" }],
  ["deepspeed", { native: "pytorch", kubeflow: "pytorchjob", trainer: "trainjob" }],
  ["tensorflow", { native: "tensorflow", kubeflow: "tfjob", trainer: "tensorflow" }],
  ["horovod", { native: "horovod", kubeflow: "horovod", trainer: "horovod" }],
  ["mxnet", { native: "mxnet", kubeflow: "mxnet", trainer: "mxnet" }],
]);

function chooseName({ framework, backend = "native", distributed = true }: SpawnerChoice): Spawner["name"] {
  if (!distributed) return "experiment";
  if (backend === "mpi") return "mpijob";
  const name = typeof framework !== "object" ? framework : framework.needsMpi ? "horovod" : framework.name;
  return BY_FRAMEWORK.get(name)?.[backend] ?? "experiment";
}

/**
 * The spawner that a `kubernetes` cluster uses, by Polyaxon's rules.
 *
 * @example
 * selectSpawner({ framework: "pytorch", backend: "trainer" }); // { name: "trainjob", kind: "TrainJob" }
 */
export function selectSpawner(choice: SpawnerChoice = {}): Spawner {
  readOptions("selectSpawner()", choice, {
    framework: (name, value) => checkType(name, (value as FrameworkWrapper | null)?.name ?? value, "string"),
    backend: checkBackend,
    distributed: checkBoolean,
  });
  const name = chooseName(choice);
  return { name, kind: KINDS[name] };
}
