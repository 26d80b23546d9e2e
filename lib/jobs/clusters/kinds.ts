import { checkOneOf, invalidArgument } from "../../support/validation/arguments.js";
import { readOptions, type Rule } from "../../support/validation/options.js";
import { isObject } from "../../support/validation/records.js";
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
  checks: Record<string, Rule>;
  load(): Promise<{ default: (options: Options, request: ClusterRequest) => Cluster | Promise<Cluster> }>;
}

export const KINDS: { [Name in ClusterKind]: Kind<Extract<ClusterOptions, { kind: Name }>> } = {
  spark: { checks: SPARK_CHECKS, load: () => import("./spark/index.js") },
  slurm: { checks: SLURM_CHECKS, load: () => import("./slurm/index.js") },
  mpi: { checks: MPI_CHECKS, load: () => import("./mpi/index.js") },
  remote: { checks: REMOTE_CHECKS, load: () => import("./remote/index.js") },
  kubernetes: { checks: KUBERNETES_CHECKS, load: () => import("./kubernetes/index.js") },
};

export const CLUSTER_KINDS = Object.keys(KINDS) as ClusterKind[];

export function checkCluster(cluster: unknown): ClusterOptions {
  if (!isObject(cluster)) throw invalidArgument("cluster", 'an object such as { kind: "slurm" }', cluster);
  const { kind, ...given } = cluster;
  checkOneOf("cluster.kind", kind, CLUSTER_KINDS);
  const options = readOptions(`a ${kind} cluster`, given, KINDS[kind].checks, (name) => `cluster.${name}`);
  return { kind, ...options } as ClusterOptions;
}

/** Its engine is loaded when it is first used. */
export function openCluster(options: ClusterOptions, request: ClusterRequest): Required<Cluster> {
  const kind = KINDS[options.kind] as Kind<ClusterOptions>;
  const load = async () => (await kind.load()).default(options, request);
  return {
    allocate: async (...request) => (await load()).allocate(...request),
    describe: async () => (await (await load()).describe?.()) ?? `A ${options.kind} cluster submits nothing.`,
  };
}
