import { randomBytes } from "node:crypto";
import { rolesOf } from "../../frameworks/roles.js";
import { unknownOption } from "../../../support/validation/options.js";
import type { ClusterRequest, Host } from "../cluster.js";
import { ranksPerNode } from "../linked.js";
import type { KubernetesOptions } from "./options.js";
import { selectSpawner, type Spawner } from "./spawners.js";

/** On a pod's loopback. Where a pod has several agents, they count up from here. */
export const AGENT_PORT = 29700;

/** The pods of one role. */
export interface PodGroup {
  role: string;
  /** The number of ranks in each pod. */
  pods: number[];
  cpuOnly?: boolean;
}

/** One allocation's pods. */
export interface Layout {
  /** Begins the name of each object. */
  name: string;
  spawner: Spawner;
  /** In rank order. None is empty. */
  groups: PodGroup[];
  /** mpirun starts the agents, from a pod of its own if there are several. */
  usesMpirun: boolean;
  /** The job is created suspended, and makes no pods until Kueue admits it. */
  suspend?: true;
  options: KubernetesOptions;
  request: ClusterRequest;
}

/** Where one agent listens, and what it runs. */
export interface AgentSpec extends Pick<Host, "numProcesses" | "slot"> {
  role: string;
  /** The index of its pod among the pods of that role. */
  index: number;
  port: number;
}

/**
 * Whether the first pod has a role of its own. A TrainJob has one role. Kueue admits each plain Job by itself. And the
 * workers of a PyTorchJob give up on a master that takes 200 s to start, so it has one only if `roles` may need it.
 */
function hasMaster({ backend, queue, roles = {} }: KubernetesOptions, request: ClusterRequest): boolean {
  const distributed = ranksPerNode(request).length > 1;
  const { kind } = selectSpawner({ framework: request.framework, backend, distributed });
  return kind === "PyTorchJob" ? Object.keys(roles).length > 0 : backend !== "trainer" && !queue;
}

/** A pod has ranks of one role only, so that each role can have its own resources. */
function groupsByRole(options: KubernetesOptions, request: ClusterRequest): PodGroup[] {
  const roles = rolesOf(request.framework, request.numProcesses);
  if (roles) {
    return roles.map(({ name, count, cpuOnly }) => ({
      role: name,
      pods: ranksPerNode({ ...request, numProcesses: count }),
      cpuOnly,
    }));
  }
  if (!hasMaster(options, request)) return [{ role: "worker", pods: ranksPerNode(request) }];
  const [master, ...workers] = ranksPerNode(request);
  return [
    { role: "master", pods: [master!] },
    { role: "worker", pods: workers },
  ];
}

function groupsUnderMpi(request: ClusterRequest): PodGroup[] {
  const workers = ranksPerNode(request);
  return [
    { role: "launcher", pods: workers.length > 1 ? [0] : [], cpuOnly: true },
    { role: "worker", pods: workers },
  ];
}

/** Refuses options that the spawner would ignore, or could honour only in part. */
function checkFits({ spawner, groups, options }: Layout): void {
  const roles = groups.map(({ role }) => role).join(", ");
  if (options.runtime && spawner.kind !== "TrainJob")
    throw new Error(
      'cluster.runtime is for a TrainJob, which needs backend "trainer" and PyTorch or DeepSpeed.',
    );
  if (groups.length === 1) return;
  if (spawner.kind === "TrainJob")
    throw new Error(`A TrainJob has one role, but this job has ${roles}. Use the native backend.`);
  if (options.queue && spawner.kind === "Job") {
    throw new Error(
      `Kueue would admit this job's roles (${roles}) one by one, since each is a Job of its own. ` +
        'With cluster.queue, use backend "mpi", or "kubeflow" for PyTorch and TensorFlow.',
    );
  }
}

export function layOut(options: KubernetesOptions, request: ClusterRequest): Layout {
  const { backend, name = "torch-distributor" } = options;
  const { framework } = request;
  const groups =
    framework.needsMpi || backend === "mpi" ? groupsUnderMpi(request) : groupsByRole(options, request);
  const roles = groups.map(({ role }) => role);
  const unknown = Object.keys(options.roles ?? {}).find((role) => !roles.includes(role));
  if (unknown !== undefined)
    throw unknownOption(`cluster.roles, where this job has ${roles.join(", ")}`, unknown, roles);
  // A runtime's settings reach even a single pod only through a TrainJob.
  const distributed = groups.flatMap(({ pods }) => pods).length > 1 || options.runtime !== undefined;
  const spawner = selectSpawner({ framework, backend, distributed });
  const layout: Layout = {
    name: `${name}-${randomBytes(4).toString("hex")}`,
    spawner,
    groups: groups.filter(({ pods }) => pods.length > 0),
    usesMpirun: Boolean(framework.needsMpi) || spawner.name === "mpijob",
    suspend: options.queue ? true : undefined,
    options,
    request,
  };
  checkFits(layout);
  return layout;
}

/** The job's agents in rank order: one for each pod with ranks, or under MPI one for each rank. */
export function agentsOf({ groups, request }: Layout): AgentSpec[] {
  return groups.flatMap(({ role, pods }) =>
    pods.flatMap((ranks, index): AgentSpec[] => {
      if (!request.framework.needsMpi)
        return ranks > 0 ? [{ role, index, port: AGENT_PORT, numProcesses: ranks }] : [];
      return Array.from({ length: ranks }, (_, localRank) => ({
        role,
        index,
        port: AGENT_PORT + localRank,
        numProcesses: 1,
        slot: { nodeRank: index, localRank, localWorldSize: ranks },
      }));
    }),
  );
}
