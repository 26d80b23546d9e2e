/** The specs of Kubeflow's kinds of job. The official client has no types for these, but it has for the pods in them. */
import { agentsPerPod } from "./commands.js";
import type { Layout } from "./layout.js";
import { podTemplate, TTL_SECONDS_AFTER_FINISHED } from "./template.js";
import type { V1Container, V1JobSpec, V1PodTemplateSpec } from "./types.js";

interface ReplicaSpec {
  replicas: number;
  restartPolicy: "Never";
  template: V1PodTemplateSpec;
}

interface TrainJobSpec {
  runtimeRef: { kind: string; name: string };
  suspend?: boolean;
  trainer: Pick<V1Container, "image" | "command" | "args" | "env"> & {
    numNodes: number;
    numProcPerNode: number;
    resourcesPerNode?: V1Container["resources"];
  };
  runtimePatches: {
    manager: string;
    trainingRuntimeSpec: {
      template: { spec: { replicatedJobs: { name: string; template: { spec: V1JobSpec } }[] } };
    };
  }[];
}

const DEFAULT_RUNTIME = "torch-distributed";

function replicaSpecs(layout: Layout): Record<string, ReplicaSpec> {
  const typeOf = (role: string) => (role === "ps" ? "PS" : role[0]!.toUpperCase() + role.slice(1));
  return Object.fromEntries(
    layout.groups.map((group) => [
      typeOf(group.role),
      { replicas: group.pods.length, restartPolicy: "Never", template: podTemplate(layout, group) },
    ]),
  );
}

const runPolicy = ({ suspend }: Layout) => ({
  cleanPodPolicy: "Running",
  ttlSecondsAfterFinished: TTL_SECONDS_AFTER_FINISHED,
  suspend,
});

export const pyTorchJobSpec = (layout: Layout) => ({
  runPolicy: runPolicy(layout),
  nprocPerNode: `${layout.groups[0]!.pods[0]}`,
  pytorchReplicaSpecs: replicaSpecs(layout),
});

export const tfJobSpec = (layout: Layout) => ({
  runPolicy: runPolicy(layout),
  tfReplicaSpecs: replicaSpecs(layout),
});

export const mpiJobSpec = (layout: Layout) => ({
  runPolicy: { ...runPolicy(layout), backoffLimit: 0 },
  slotsPerWorker: agentsPerPod(layout),
  mpiImplementation: layout.options.mpiImplementation,
  sshAuthMountPath: layout.options.sshAuthMountPath,
  launcherCreationPolicy: "WaitForWorkersReady",
  mpiReplicaSpecs: replicaSpecs(layout),
});

/**
 * A TrainJob has no template of its own. It names a runtime, which has one, and changes that: the main fields of the
 * container through `trainer`, and the rest by a patch.
 */
export function trainJobSpec(layout: Layout): TrainJobSpec {
  const group = layout.groups[0]!;
  const { metadata, spec } = podTemplate(layout, group);
  const [main, ...sidecars] = spec.containers;
  const { image, command = [], env, resources, ...container } = main!;
  const patch = { metadata, spec: { ...spec, containers: [container, ...sidecars] } };
  const [name, kind = "ClusterTrainingRuntime"] = (layout.options.runtime ?? DEFAULT_RUNTIME)
    .split("/")
    .reverse();
  return {
    runtimeRef: { kind, name: name! },
    suspend: layout.suspend,
    trainer: {
      image,
      // Without `args` of ours, the runtime's would follow our command.
      command: command.slice(0, 1),
      args: command.slice(1),
      env,
      numNodes: group.pods.length,
      numProcPerNode: group.pods[0]!,
      resourcesPerNode: resources,
    },
    runtimePatches: [
      {
        manager: "torch-distributor",
        trainingRuntimeSpec: {
          template: { spec: { replicatedJobs: [{ name: "node", template: { spec: { template: patch } } }] } },
        },
      },
    ],
  };
}
