import { checkOneOf, invalidArgument } from "../../support/validation/arguments.js";
import { type Check, checkEach } from "../../support/validation/checks.js";
import type { Cluster, ClusterRequest } from "./cluster.js";
import { KUBERNETES_CHECKS, type KubernetesOptions } from "./kubernetes/options.js";
import { MPI_CHECKS, type MpiOptions } from "./mpi/options.js";
import { REMOTE_CHECKS, type RemoteOptions } from "./remote/options.js";
import { SLURM_CHECKS, type SlurmOptions } from "./slurm/options.js";
import { SPARK_CHECKS, type SparkOptions } from "./spark/options.js";

export type ClusterOptions = SparkOptions | SlurmOptions | MpiOptions | KubernetesOptions | RemoteOptions;
export type ClusterKind = ClusterOptions["kind"];

interface Kind<Options> {
  /** One for each option. They are in a module of their own, so that checking loads no engine. */
  checks: Record<string, Check>;
  /** Options that must be given. */
  required?: string[];
  load(): Promise<{ default: (options: Options, request: ClusterRequest) => Cluster | Promise<Cluster> }>;
}

export const KINDS: { [Name in ClusterKind]: Kind<Extract<ClusterOptions, { kind: Name }>> } = {
  spark: { checks: SPARK_CHECKS, load: () => import("./spark/index.js") },
  slurm: { checks: SLURM_CHECKS, load: () => import("./slurm/index.js") },
  mpi: { checks: MPI_CHECKS, load: () => import("./mpi/index.js") },
  remote: { checks: REMOTE_CHECKS, required: ["address"], load: () => import("./remote/index.js") },
  kubernetes: { checks: KUBERNETES_CHECKS, required: ["image"], load: () => import("./kubernetes/index.js") },
};

export const CLUSTER_KINDS = Object.keys(KINDS) as ClusterKind[];

export function checkCluster(cluster: unknown): asserts cluster is ClusterOptions {
  if (typeof cluster !== "object" || cluster === null)
    throw invalidArgument("cluster", 'an object such as { kind: "slurm" }', cluster);
  const { kind, ...options } = cluster as Record<string, unknown>;
  checkOneOf("cluster.kind", kind, CLUSTER_KINDS);
  const { checks, required = [] } = KINDS[kind];
  checkEach(`a ${kind} cluster`, options, checks, "cluster.");
  for (const name of required) checks[name]!(`cluster.${name}`, options[name]);
}

/** Its engine, and gRPC with it, is loaded when it is first used. */
export function openCluster(options: ClusterOptions, request: ClusterRequest): Required<Cluster> {
  const kind = KINDS[options.kind] as Kind<ClusterOptions>;
  const load = async () => (await kind.load()).default(options, request);
  return {
    allocate: async (signal, notify) => (await load()).allocate(signal, notify),
    describe: async () => (await (await load()).describe?.()) ?? `A ${options.kind} cluster submits nothing.`,
  };
}
