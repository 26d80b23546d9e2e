import { generateKeyPairSync } from "node:crypto";
import { mpiJobSpec, pyTorchJobSpec, tfJobSpec, trainJobSpec } from "./kubeflow.js";
import type { PodGroup, Layout } from "./layout.js";
import { JOB_LABEL, metadataOf, podTemplate, TTL_SECONDS_AFTER_FINISHED } from "./template.js";
import type { V1Job, V1ObjectMeta, V1Secret, V1Service } from "./types.js";

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: V1ObjectMeta & { name: string };
}

const QUEUE_LABEL = "kueue.x-k8s.io/queue-name";

function header(layout: Layout, apiVersion: string, kind: string, name = layout.name): Manifest {
  const { options } = layout;
  const metadata = { name, namespace: options.namespace, ...metadataOf(layout.name, options) };
  return { apiVersion, kind, metadata };
}

function indexedJob(layout: Layout, group: PodGroup): Manifest & V1Job {
  return {
    ...header(layout, "batch/v1", "Job", `${layout.name}-${group.role}`),
    spec: {
      completionMode: "Indexed",
      completions: group.pods.length,
      parallelism: group.pods.length,
      // Restarts are the driver's: Kubernetes neither replaces a failed pod nor stops the others.
      backoffLimitPerIndex: 0,
      ttlSecondsAfterFinished: TTL_SECONDS_AFTER_FINISHED,
      suspend: layout.suspend,
      template: podTemplate(layout, group),
    },
  };
}

/** Gives each pod the name `JOB-ROLE-INDEX.JOB`. */
function headlessService(layout: Layout): Manifest & V1Service {
  return {
    ...header(layout, "v1", "Service"),
    spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: { [JOB_LABEL]: layout.name } },
  };
}

function workloads(layout: Layout): Manifest[] {
  const { spawner, groups } = layout;
  const custom = (apiVersion: string, spec: object) => [
    { ...header(layout, apiVersion, spawner.kind), spec },
  ];
  switch (spawner.kind) {
    case "Job": {
      const jobs = groups.map((group) => indexedJob(layout, group));
      return groups.flatMap(({ pods }) => pods).length > 1 ? [...jobs, headlessService(layout)] : jobs;
    }
    case "PyTorchJob":
      return custom("kubeflow.org/v1", pyTorchJobSpec(layout));
    case "TFJob":
      return custom("kubeflow.org/v1", tfJobSpec(layout));
    case "MPIJob":
      return custom("kubeflow.org/v2beta1", mpiJobSpec(layout));
    case "TrainJob":
      return custom("trainer.kubeflow.org/v1alpha1", trainJobSpec(layout));
  }
}

/** Only the object that makes the pods gets the label. Kueue would queue a pod that had it a second time. */
function inQueue(workload: Manifest, queue: string | undefined): Manifest {
  if (!queue) return workload;
  const labels = { ...workload.metadata.labels, [QUEUE_LABEL]: queue };
  return { ...workload, metadata: { ...workload.metadata, labels } };
}

const createSshKey = () =>
  generateKeyPairSync("ec", { namedCurve: "P-256" })
    .privateKey.export({ type: "sec1", format: "pem" })
    .toString();

function secret(layout: Layout, token?: string): Manifest & V1Secret {
  const placeholder = "(made for each job)";
  return {
    ...header(layout, "v1", "Secret"),
    immutable: true,
    stringData: {
      token: token ?? placeholder,
      ...(layout.spawner.name === "horovod" && { "ssh-key": token ? createSshKey() : placeholder }),
    },
  };
}

/** All of a job's objects. The first becomes the owner of the rest. With no token, as in a dry run, the Secret has placeholders. */
export function manifestsOf(layout: Layout, token?: string): Manifest[] {
  const [owner, ...others] = workloads(layout);
  return [inQueue(owner!, layout.options.queue), secret(layout, token), ...others];
}
