import { invalidArgument } from "../../../support/validation/arguments.js";
import {
  arrayOf,
  type Check,
  checkDuration,
  checkObject,
  checkSettings,
  choiceOf,
} from "../../../support/validation/checks.js";
import { readOptions, required, type Rule } from "../../../support/validation/options.js";
import { checkPath } from "../../../support/validation/path.js";
import { type Backend, checkBackend } from "./spawners.js";

/** A part of a manifest, as Kubernetes spells it. The API server checks it. */
export type Fields = Record<string, unknown>;

type Quantities = Record<string, string | number>;

export interface PodOptions {
  /** It needs `/bin/sh`, Node, and the driver's version of this package. */
  image?: string;
  /** Of each pod. With `useGpu`, a pod that names no GPUs asks for one for each rank. */
  resources?: { requests?: Quantities; limits?: Quantities };
  nodeSelector?: Record<string, string>;
  tolerations?: readonly Fields[];
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** More of the pod's spec, such as `affinity`, `volumes` or `serviceAccountName`. */
  pod?: Fields;
  /** More of its container, such as `env`, `volumeMounts` or `imagePullPolicy`. */
  container?: Fields;
}

/** Runs a pod for each node, and reaches them through the API server. It needs `kubectl`. */
export interface KubernetesOptions extends PodOptions {
  kind: "kubernetes";
  image: string;
  /** The default is the context's. */
  namespace?: string;
  /**
   * What makes the pods. The default, `"native"`, uses plain Jobs. `"trainer"` is for Kubeflow Trainer, `"kubeflow"` for
   * the older Training Operator, and `"mpi"` for the MPI Operator.
   */
  backend?: Backend;
  /** A LocalQueue of Kueue's. The job waits there until all of its pods can be admitted together. */
  queue?: string;
  /**
   * For the `trainer` backend: a ClusterTrainingRuntime's name, or `TrainingRuntime/NAME` for one in the namespace.
   * The default is `"torch-distributed"`.
   */
  runtime?: string;
  /** What differs for the pods of a role, such as `worker` or `ps`. */
  roles?: Record<string, PodOptions>;
  /** Begins the name of each object. The default is `"torch-distributor"`. */
  name?: string;
  /** The defaults are kubectl's. */
  kubeconfig?: string;
  context?: string;
  /** kubectl, if the PATH has none or the wrong one. */
  program?: string;
  /** This package's folder in the image. The default is in `node_modules` of its working directory, or on its PATH. */
  packagePath?: string;
  /** The image's MPI. The default is `"OpenMPI"`. */
  mpiImplementation?: "OpenMPI" | "MPICH" | "Intel";
  /** For the `mpi` backend: the `.ssh` folder of the image's user. The default is `/root/.ssh`. */
  sshAuthMountPath?: string;
  /** How long the pods may take to be scheduled and to start, not counting time in a `queue`. The default is 15 minutes. */
  startTimeoutMs?: number;
}

const checkList = arrayOf(checkObject);

/** An object whose fields of these names, if it has them, are arrays of objects. */
const fieldsWithLists =
  (...lists: string[]): Check =>
  (name, value) => {
    checkObject(name, value);
    for (const list of lists) checkList(`${name}.${list}`, (value as Fields)[list] ?? []);
  };

const matching =
  (pattern: RegExp, expected: string): Check =>
  (name, value) => {
    if (typeof value !== "string" || !pattern.test(value)) throw invalidArgument(name, expected, value);
  };

const POD_CHECKS: Record<keyof PodOptions, Check> = {
  image: matching(/^\S+$/, "an image's name"),
  resources: (name, value) =>
    readOptions(name, value, { requests: checkSettings, limits: checkSettings }, (key) => `${name}.${key}`),
  nodeSelector: checkSettings,
  tolerations: checkList,
  labels: checkSettings,
  annotations: checkSettings,
  pod: fieldsWithLists("volumes", "containers"),
  container: fieldsWithLists("env", "ports", "volumeMounts"),
};

export const KUBERNETES_CHECKS: Record<Exclude<keyof KubernetesOptions, "kind">, Rule> = {
  ...POD_CHECKS,
  image: required(POD_CHECKS.image),
  namespace: matching(/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/, "up to 63 lower-case letters, digits and dashes"),
  backend: checkBackend,
  queue: matching(
    /^[a-z\d]([a-z\d.-]{0,61}[a-z\d])?$/,
    "up to 63 lower-case letters, digits, dots and dashes",
  ),
  runtime: matching(/^((Cluster)?TrainingRuntime\/)?[a-z\d.-]+$/, "a name, or TrainingRuntime/NAME"),
  roles(name, value) {
    checkObject(name, value);
    for (const [role, options] of Object.entries(value as Record<string, object>))
      readOptions(`${name}.${role}`, options, POD_CHECKS, (key) => `${name}.${role}.${key}`);
  },
  name: matching(/^[a-z][a-z\d-]{0,23}$/, "up to 24 lower-case letters, digits and dashes, a letter first"),
  kubeconfig: checkPath,
  context: matching(/^[^\0]+$/, "a context's name"),
  program: checkPath,
  packagePath: checkPath,
  mpiImplementation: choiceOf(["OpenMPI", "MPICH", "Intel"]),
  sshAuthMountPath: matching(/^\/[^\0]*$/, "an absolute path"),
  startTimeoutMs: checkDuration,
};
