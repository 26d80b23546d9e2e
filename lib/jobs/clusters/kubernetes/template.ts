import { DEFAULT_SHUTDOWN_TIMEOUT_MS } from "../../../protocol/messages.js";
import { commandOf, POD_ADDRESS, SECRET_FOLDER } from "./commands.js";
import { AGENT_PORT, type PodGroup, type Layout } from "./layout.js";
import type { PodOptions } from "./options.js";
import type { Spawner } from "./spawners.js";
import type { V1Container, V1ObjectMeta, V1PodSpec, V1ResourceRequirements } from "./types.js";

export const JOB_LABEL = "app.kubernetes.io/instance";
export const ROLE_LABEL = "app.kubernetes.io/component";

/** If the driver's machine is lost, the agents exit by themselves, and Kubernetes deletes the job this much later. */
export const TTL_SECONDS_AFTER_FINISHED = 300;

/** Added to the ranks' `shutdownTimeoutMs`, so that the agent outlives them and can report how they ended. */
const AGENT_GRACE_SECONDS = 5;

/** Kubeflow turns Istio on in its users' namespaces. Its proxy would stand between the ranks, and outlive the agent. */
const WITHOUT_ISTIO = { "sidecar.istio.io/inject": "false" };

/** Kubeflow's operators find their containers by these names. */
const CONTAINER_NAMES: Partial<Record<Spawner["kind"], string>> = {
  PyTorchJob: "pytorch",
  TFJob: "tensorflow",
  TrainJob: "node",
};

export const containerName = ({ spawner }: Layout): string => CONTAINER_NAMES[spawner.kind] ?? "main";

/** A YAML file gives numbers and booleans where Kubernetes takes only strings. */
const asStrings = (map?: Record<string, unknown>) =>
  map && Object.fromEntries(Object.entries(map).map(([key, value]) => [key, String(value)]));

/** Escapes `$(NAME)` and `$$`, which the kubelet expands in a container's command. */
const asLiteral = (word: string) => word.replaceAll(/\$(?=[$(])/g, () => "$$");

export function metadataOf(name: string, { labels, annotations }: PodOptions, role?: string): V1ObjectMeta {
  const ours = {
    "app.kubernetes.io/managed-by": "torch-distributor",
    [JOB_LABEL]: name,
    ...(role && { [ROLE_LABEL]: role }),
  };
  return { labels: { ...asStrings(labels), ...ours }, annotations: asStrings(annotations) };
}

function optionsOf({ options }: Layout, { role, pods }: PodGroup): PodOptions {
  const own = Object.entries(options.roles?.[role] ?? {}).filter(([, value]) => value !== undefined);
  const ofRole: PodOptions = Object.fromEntries(own);
  return {
    ...options,
    // A pod without ranks has no use for their GPUs.
    ...(pods[0] === 0 && { resources: undefined }),
    ...ofRole,
    labels: { ...options.labels, ...ofRole.labels },
    annotations: { ...WITHOUT_ISTIO, ...options.annotations, ...ofRole.annotations },
    pod: { ...options.pod, ...ofRole.pod },
    container: { ...options.container, ...ofRole.container },
  };
}

function withGpus(resources: PodOptions["resources"], count: number): PodOptions["resources"] {
  const names = Object.keys({ ...resources?.requests, ...resources?.limits });
  if (names.some((name) => /gpu|^nvidia\.com\//.test(name))) return resources;
  return { ...resources, limits: { ...resources?.limits, "nvidia.com/gpu": count } };
}

function mainContainer(layout: Layout, group: PodGroup, options: PodOptions, needsShm: boolean): V1Container {
  const { usesMpirun, request, spawner } = layout;
  const given: Partial<V1Container> = options.container ?? {};
  const resources =
    request.useGpu && !group.cpuOnly ? withGpus(options.resources, group.pods[0]!) : options.resources;
  const address = { name: POD_ADDRESS, valueFrom: { fieldRef: { fieldPath: "status.podIP" } } };
  return {
    image: options.image,
    // The API server takes a number for a quantity too.
    resources: resources as V1ResourceRequirements,
    ...given,
    // A TrainJob cannot set these.
    ...(spawner.kind !== "TrainJob" && {
      terminationMessagePolicy: given.terminationMessagePolicy ?? "FallbackToLogsOnError",
      // With `hostNetwork`, declaring the port keeps the scheduler from putting two agents on one node.
      ports: [...(given.ports ?? []), { name: "agent", containerPort: AGENT_PORT }],
    }),
    name: containerName(layout),
    command: commandOf(layout, group)?.map(asLiteral) ?? given.command,
    ...(usesMpirun && { env: [...(given.env ?? []), address] }),
    volumeMounts: [
      ...(given.volumeMounts ?? []),
      { name: "torch-distributor", mountPath: SECRET_FOLDER, readOnly: true },
      ...(needsShm ? [{ name: "torch-distributor-shm", mountPath: "/dev/shm" }] : []),
    ],
  };
}

/** The template of a role's pods. */
export function podTemplate(layout: Layout, group: PodGroup): { metadata: V1ObjectMeta; spec: V1PodSpec } {
  const { name, spawner, request } = layout;
  const options = optionsOf(layout, group);
  const given: Partial<V1PodSpec> = options.pod ?? {};
  const { volumeMounts }: Partial<V1Container> = options.container ?? {};
  // A container's default /dev/shm has 64 MiB, too little for collectives and data loaders.
  const needsShm = !volumeMounts?.some(({ mountPath }) => mountPath === "/dev/shm");
  const isJob = spawner.kind === "Job";
  return {
    metadata: metadataOf(name, options, group.role),
    spec: {
      subdomain: isJob ? name : undefined,
      // This makes the pause container PID 1, which reaps the ranks' orphaned children. Node as PID 1 would leave zombies.
      shareProcessNamespace: spawner.kind === "TrainJob" ? undefined : !given.hostPID,
      terminationGracePeriodSeconds:
        Math.ceil((request.shutdownTimeoutMs ?? DEFAULT_SHUTDOWN_TIMEOUT_MS) / 1000) + AGENT_GRACE_SECONDS,
      nodeSelector: asStrings(options.nodeSelector),
      tolerations: options.tolerations && [...options.tolerations],
      ...given,
      // Kubeflow's operators set this themselves, and answer a template that has it with a warning.
      restartPolicy: isJob ? "Never" : undefined,
      containers: [mainContainer(layout, group, options, needsShm), ...(given.containers ?? [])],
      volumes: [
        ...(given.volumes ?? []),
        { name: "torch-distributor", secret: { secretName: name } },
        ...(needsShm ? [{ name: "torch-distributor-shm", emptyDir: { medium: "Memory" } }] : []),
      ],
    },
  };
}
