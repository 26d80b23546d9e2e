/**
 * A stand-in for Kubeflow's operators. From a job that the API server has accepted, it makes once what they would:
 * pods with their names, labels, variables and mounts, and Services. It refuses what their webhooks would.
 */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { NAMESPACE } from "./cluster.js";

const LABEL = "training.kubeflow.org";

function replicasOf(job, specs) {
  return Object.entries(specs).flatMap(([type, { replicas, restartPolicy, template }]) =>
    Array.from({ length: replicas }, (_, index) => {
      expect(template.spec.restartPolicy, "An operator would warn of it").toBeUndefined();
      const role = type.toLowerCase();
      const name = `${job.metadata.name}-${role}-${index}`;
      const labels = { [`${LABEL}/replica-type`]: role, [`${LABEL}/replica-index`]: `${index}` };
      const { metadata, spec } = structuredClone(template);
      const pod = {
        kind: "Pod",
        metadata: { ...metadata, name, labels: { ...metadata.labels, ...labels } },
        spec: { ...spec, restartPolicy },
      };
      return { role, index, name, pod, container: pod.spec.containers[0] };
    }),
  );
}

function inject({ container }, variables) {
  const added = Object.entries(variables).map(([name, value]) => ({ name, value: String(value) }));
  container.env = [...(container.env ?? []), ...added];
}

const service = (name, selector) => ({
  kind: "Service",
  metadata: { name },
  spec: { clusterIP: "None", selector },
});

const withServices = (replicas) =>
  replicas.flatMap(({ name, pod }) => [pod, service(name, pod.metadata.labels)]);

function pyTorchJob(job) {
  const { pytorchReplicaSpecs: specs, nprocPerNode } = job.spec;
  expect(["Master", "Worker"]).toEqual(expect.arrayContaining(Object.keys(specs)));
  expect(specs.Master?.replicas ?? 1).toBe(1);
  const replicas = replicasOf(job, specs);
  for (const [rank, replica] of replicas.entries()) {
    expect(replica.container.name).toBe("pytorch");
    inject(replica, { PYTHONUNBUFFERED: 1, PET_NNODES: replicas.length, PET_NPROC_PER_NODE: nprocPerNode });
    if (!specs.Master) continue;
    inject(replica, {
      MASTER_ADDR: replicas[0].name,
      MASTER_PORT: 23456,
      // This counts pods, while the size counts processes.
      RANK: rank,
      WORLD_SIZE: replicas.length * nprocPerNode,
      PET_MASTER_ADDR: replicas[0].name,
      PET_MASTER_PORT: 23456,
      PET_NODE_RANK: rank,
    });
  }
  return withServices(replicas);
}

/** What the Trainer and JobSet make of the stock runtime: one Indexed Job, whose pods Kubernetes then makes. */
function trainJob({ metadata: { name }, spec: { runtimeRef, trainer, runtimePatches, suspend } }) {
  expect(runtimeRef).toMatchObject({ kind: "ClusterTrainingRuntime", name: "torch-distributed" });
  const [replicated] = runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs;
  const { metadata, spec } = structuredClone(replicated.template.spec.template);
  const [container] = spec.containers;
  expect([replicated.name, container.name, container.env]).toEqual(["node", "node", undefined]);
  const { image, command, args, env, resourcesPerNode: resources, numNodes, numProcPerNode } = trainer;
  Object.assign(container, { image, command, args, env, resources });
  const master = { PET_MASTER_ADDR: `${name}-node-0-0.${name}`, PET_MASTER_PORT: 29500 };
  inject({ container }, { PET_NNODES: numNodes, PET_NPROC_PER_NODE: numProcPerNode, ...master });
  const template = { metadata, spec: { ...spec, subdomain: name, restartPolicy: "OnFailure" } };
  const job = { completionMode: "Indexed", completions: numNodes, parallelism: numNodes, suspend, template };
  return [{ apiVersion: "batch/v1", kind: "Job", metadata: { name: `${name}-node-0` }, spec: job }];
}

function tfJob(job) {
  const { tfReplicaSpecs: specs } = job.spec;
  expect(["Chief", "Worker", "PS"]).toEqual(expect.arrayContaining(Object.keys(specs)));
  expect(specs.Chief.replicas).toBe(1);
  const replicas = replicasOf(job, specs);
  const cluster = {};
  for (const { role, name } of replicas) (cluster[role] ??= []).push(`${name}.${NAMESPACE}.svc:2222`);
  for (const replica of replicas) {
    expect(replica.container.name).toBe("tensorflow");
    const task = { type: replica.role, index: replica.index };
    inject(replica, { TF_CONFIG: JSON.stringify({ cluster, task, environment: "cloud" }) });
  }
  return withServices(replicas);
}

function mpiJob(job, folder) {
  const { name } = job.metadata;
  const { mpiReplicaSpecs: specs, slotsPerWorker, mpiImplementation, sshAuthMountPath } = job.spec;
  expect(Object.keys(specs)).toEqual(["Launcher", "Worker"]);
  expect(specs.Launcher.replicas).toBe(1);
  const [launcher, ...workers] = replicasOf(job, specs);
  const mount = ({ pod, container }, mountPath, volume) => {
    const name = `operator-${pod.spec.volumes.length}`;
    pod.spec.volumes.push({ name, ...volume });
    container.volumeMounts.push({ name, mountPath });
  };

  for (const replica of [launcher, ...workers]) {
    Object.assign(replica.pod.spec, { hostname: replica.name, subdomain: name });
    inject(replica, { K_MPI_JOB_ROLE: replica.role });
    mount(replica, sshAuthMountPath, { secret: { secretName: `${name}-ssh`, defaultMode: 0o600 } });
  }
  for (const { container } of workers) container.command ??= ["/usr/sbin/sshd", "-De"];
  mount(launcher, "/etc/mpi", { configMap: { name: `${name}-config` } });
  const isOpenMpi = mpiImplementation === "OpenMPI";
  const forOpenMpi = {
    OMPI_MCA_orte_keep_fqdn_hostnames: true,
    OMPI_MCA_orte_default_hostfile: "/etc/mpi/hostfile",
    OMPI_MCA_orte_set_default_slots: slotsPerWorker,
    OMPI_MCA_plm_rsh_args: "-o ConnectionAttempts=10",
  };
  inject(launcher, isOpenMpi ? forOpenMpi : { HYDRA_HOST_FILE: "/etc/mpi/hostfile" });

  const key = join(folder, `${name}-key`);
  execFileSync("ssh-keygen", ["-q", "-t", "ecdsa", "-N", "", "-f", key]);
  const stringData = {
    id_rsa: readFileSync(key, "utf8"),
    authorized_keys: readFileSync(`${key}.pub`, "utf8"),
  };
  const slots = `${isOpenMpi ? " slots=" : ":"}${slotsPerWorker}`;
  const hostfile = workers.map((worker) => `${worker.name}.${name}.${NAMESPACE}.svc${slots}\n`).join("");
  return [
    { kind: "Secret", metadata: { name: `${name}-ssh` }, stringData },
    { kind: "ConfigMap", metadata: { name: `${name}-config` }, data: { hostfile } },
    service(name, { "app.kubernetes.io/instance": name }),
    ...[...workers, launcher].map(({ pod }) => pod),
  ];
}

/** The text of the objects that an operator would make for this job. `folder` is for scratch files. */
export function reconcile(job, folder) {
  const { apiVersion, kind, metadata } = job;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  return { PyTorchJob: pyTorchJob, TFJob: tfJob, MPIJob: mpiJob, TrainJob: trainJob }
    [kind](job, folder)
    .map((made) =>
      JSON.stringify({ apiVersion: "v1", ...made, metadata: { ...made.metadata, ownerReferences } }),
    )
    .join("\n");
}
