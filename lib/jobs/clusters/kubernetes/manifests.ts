import { generateKeyPairSync } from "node:crypto";
import { agentsPerPod } from "./commands.js";
import type { PodGroup, Layout } from "./layout.js";
import type { Fields } from "./options.js";
import { JOB_LABEL, metadataOf, podTemplate } from "./template.js";

export interface Manifest extends Fields {
  apiVersion: string;
  kind: string;
  metadata: Fields & { name: string };
}

/** If the driver's machine is lost, the agents exit by themselves, and Kubernetes deletes the job this much later. */
const ttlSecondsAfterFinished = 300;

function manifest(
  layout: Layout,
  apiVersion: string,
  kind: string,
  body: Fields,
  name = layout.name,
): Manifest {
  const { options } = layout;
  const metadata = { name, namespace: options.namespace, ...metadataOf(layout.name, options) };
  return { apiVersion, kind, metadata, ...body };
}

function indexedJob(layout: Layout, group: PodGroup): Manifest {
  const spec = {
    completionMode: "Indexed",
    completions: group.pods.length,
    parallelism: group.pods.length,
    // Restarts are the driver's: Kubernetes neither replaces a failed pod nor stops the others.
    backoffLimitPerIndex: 0,
    ttlSecondsAfterFinished,
    template: podTemplate(layout, group),
  };
  return manifest(layout, "batch/v1", "Job", { spec }, `${layout.name}-${group.role}`);
}

/** Gives each pod the name `JOB-ROLE-INDEX.JOB`. */
function headlessService(layout: Layout): Manifest {
  const spec = { clusterIP: "None", publishNotReadyAddresses: true, selector: { [JOB_LABEL]: layout.name } };
  return manifest(layout, "v1", "Service", { spec });
}

function replicaSpecs(layout: Layout): Fields {
  const typeOf = (role: string) => (role === "ps" ? "PS" : role[0]!.toUpperCase() + role.slice(1));
  return Object.fromEntries(
    layout.groups.map((group) => [
      typeOf(group.role),
      { replicas: group.pods.length, restartPolicy: "Never", template: podTemplate(layout, group) },
    ]),
  );
}

function workloads(layout: Layout): Manifest[] {
  const { spawner, groups, options } = layout;
  const runPolicy = { cleanPodPolicy: "Running", ttlSecondsAfterFinished };
  const custom = (version: string, spec: Fields) => [
    manifest(layout, `kubeflow.org/${version}`, spawner.kind, { spec: { runPolicy, ...spec } }),
  ];
  switch (spawner.kind) {
    case "Job": {
      const jobs = groups.map((group) => indexedJob(layout, group));
      return groups.flatMap(({ pods }) => pods).length > 1 ? [...jobs, headlessService(layout)] : jobs;
    }
    case "PyTorchJob":
      return custom("v1", {
        nprocPerNode: `${groups[0]!.pods[0]}`,
        pytorchReplicaSpecs: replicaSpecs(layout),
      });
    case "TFJob":
      return custom("v1", { tfReplicaSpecs: replicaSpecs(layout) });
    case "MPIJob":
      return custom("v2beta1", {
        runPolicy: { ...runPolicy, backoffLimit: 0 },
        slotsPerWorker: agentsPerPod(layout),
        mpiImplementation: options.mpiImplementation,
        launcherCreationPolicy: "WaitForWorkersReady",
        mpiReplicaSpecs: replicaSpecs(layout),
      });
  }
}

const createSshKey = () =>
  generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" });

/** All of a job's objects. The first becomes the owner of the rest. With no token, as in a dry run, the Secret has placeholders. */
export function manifestsOf(layout: Layout, token?: string): Manifest[] {
  const placeholder = "(made for each job)";
  const stringData = {
    token: token ?? placeholder,
    ...(layout.spawner.name === "horovod" && { "ssh-key": token ? createSshKey() : placeholder }),
  };
  const [owner, ...others] = workloads(layout);
  return [owner!, manifest(layout, "v1", "Secret", { immutable: true, stringData }), ...others];
}
