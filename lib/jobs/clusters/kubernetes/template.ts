import { DEFAULT_SHUTDOWN_TIMEOUT_MS } from "../../../protocol/messages.js";
import { commandOf, POD_ADDRESS, SECRET_FOLDER } from "./commands.js";
import { AGENT_PORT, type PodGroup, type Layout } from "./layout.js";
import type { Fields, PodOptions } from "./options.js";

export const JOB_LABEL = "app.kubernetes.io/instance";
export const ROLE_LABEL = "app.kubernetes.io/component";

/** Added to the ranks' `shutdownTimeoutMs`, so that the agent outlives them and can report how they ended. */
const AGENT_GRACE_SECONDS = 5;

/** Kubeflow's operators find their containers by these names. */
export const containerName = ({ spawner }: Layout): string =>
  spawner.name === "pytorchjob" ? "pytorch" : spawner.name === "tfjob" ? "tensorflow" : "main";

/** A YAML file gives numbers and booleans where Kubernetes takes only strings. */
const asStrings = (map?: Record<string, unknown>) =>
  map && Object.fromEntries(Object.entries(map).map(([key, value]) => [key, String(value)]));

/** Escapes `$(NAME)` and `$$`, which the kubelet expands in a container's command. */
const asLiteral = (word: string) => word.replaceAll(/\$(?=[$(])/g, () => "$$");

const listIn = (fields: Fields, name: string) => (fields[name] ?? []) as Fields[];

export function metadataOf(name: string, { labels, annotations }: PodOptions, role?: string): Fields {
  const ours = { "app.kubernetes.io/managed-by": "torch-distributor", [JOB_LABEL]: name, [ROLE_LABEL]: role };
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
    annotations: (options.annotations ?? ofRole.annotations) && {
      ...options.annotations,
      ...ofRole.annotations,
    },
    pod: { ...options.pod, ...ofRole.pod },
    container: { ...options.container, ...ofRole.container },
  };
}

function withGpus(resources: PodOptions["resources"], count: number): PodOptions["resources"] {
  const names = Object.keys({ ...resources?.requests, ...resources?.limits });
  if (names.some((name) => /gpu|^nvidia\.com\//.test(name))) return resources;
  return { ...resources, limits: { ...resources?.limits, "nvidia.com/gpu": count } };
}

/** The template of a role's pods. */
export function podTemplate(layout: Layout, group: PodGroup): Fields {
  const { name, usesMpirun, request } = layout;
  const options = optionsOf(layout, group);
  const { image, resources, nodeSelector, tolerations, pod = {}, container = {} } = options;
  const mounts = listIn(container, "volumeMounts");
  // A container's default /dev/shm has 64 MiB, too little for collectives and data loaders.
  const needsShm = !mounts.some(({ mountPath }) => mountPath === "/dev/shm");
  const address = { name: POD_ADDRESS, valueFrom: { fieldRef: { fieldPath: "status.podIP" } } };

  const main = {
    image,
    resources: request.useGpu && !group.cpuOnly ? withGpus(resources, group.pods[0]!) : resources,
    terminationMessagePolicy: "FallbackToLogsOnError",
    ...container,
    name: containerName(layout),
    command: commandOf(layout, group)?.map(asLiteral),
    ...(usesMpirun && { env: [...listIn(container, "env"), address] }),
    // With `hostNetwork`, declaring the port keeps the scheduler from putting two agents on one node.
    ports: [...listIn(container, "ports"), { name: "agent", containerPort: AGENT_PORT }],
    volumeMounts: [
      ...mounts,
      { name: "torch-distributor", mountPath: SECRET_FOLDER, readOnly: true },
      ...(needsShm ? [{ name: "torch-distributor-shm", mountPath: "/dev/shm" }] : []),
    ],
  };
  return {
    metadata: metadataOf(name, options, group.role),
    spec: {
      ...(layout.spawner.kind === "Job" && { subdomain: name }),
      // This makes the pause container PID 1, which reaps the ranks' orphaned children. Node as PID 1 would leave zombies.
      shareProcessNamespace: !pod.hostPID,
      terminationGracePeriodSeconds:
        Math.ceil((request.shutdownTimeoutMs ?? DEFAULT_SHUTDOWN_TIMEOUT_MS) / 1000) + AGENT_GRACE_SECONDS,
      nodeSelector: asStrings(nodeSelector),
      tolerations,
      ...pod,
      restartPolicy: "Never",
      containers: [main, ...listIn(pod, "containers")],
      volumes: [
        ...listIn(pod, "volumes"),
        { name: "torch-distributor", secret: { secretName: name } },
        ...(needsShm ? [{ name: "torch-distributor-shm", emptyDir: { medium: "Memory" } }] : []),
      ],
    },
  };
}
