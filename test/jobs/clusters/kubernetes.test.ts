import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { horovod, mxnet, pytorch, tensorflow, TorchDistributor } from "torch-distributor";
import { selectSpawner } from "torch-distributor/kubernetes";
import { openCluster } from "#lib/jobs/clusters/kinds.js";
import { dialLink, Refusal } from "#lib/jobs/link/index.js";
import { packageRoot, readManifest } from "#lib/support/system/package.js";
import { cli, collect, failureOf, quiet, until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const CLUSTER = { kind: "kubernetes", image: "trainer" } as const;

describe("selectSpawner", () => {
  const BACKENDS = [undefined, "native", "kubeflow", "mpi"] as const;

  test.each([
    ["tensorflow", "tensorflow", "tfjob"],
    ["pytorch", "pytorch", "pytorchjob"],
    ["deepspeed", "pytorch", "pytorchjob"],
    ["horovod", "horovod", "horovod"],
    ["mxnet", "mxnet", "mxnet"],
    [undefined, "experiment", "experiment"],
    ["constructor", "experiment", "experiment"],
    [tensorflow({ numPs: 1 }), "tensorflow", "tfjob"],
    [{ ...horovod(), name: "mine" }, "horovod", "horovod"],
  ])("follows Polyaxon's table for %o", (framework, native, kubeflow) => {
    const row = (distributed) =>
      BACKENDS.map((backend) => selectSpawner({ framework, backend, distributed }).name);
    expect(row(true)).toEqual([native, native, kubeflow, "mpijob"]);
    expect(row(false)).toEqual(Array(4).fill("experiment"));
  });

  test("the trainer backend makes a TrainJob of PyTorch and DeepSpeed, and is the native one for the rest", () => {
    const frameworks = ["pytorch", "deepspeed", "tensorflow", "horovod", "mxnet", "mine"];
    expect(frameworks.map((framework) => selectSpawner({ framework, backend: "trainer" }).name)).toEqual([
      "trainjob",
      "trainjob",
      "tensorflow",
      "horovod",
      "mxnet",
      "experiment",
    ]);
  });

  test("refuses what it cannot read", () => {
    expect(() => selectSpawner({ backend: "kubeflw" } as never)).toThrow(
      /one of "native", "kubeflow", "mpi"/,
    );
    expect(() => selectSpawner({ framework: null } as never)).toThrow(/framework to be a string/);
    expect(() => selectSpawner({ isDistributed: true } as never)).toThrow(/Did you mean "distributed"/);
  });
});

describe("manifests", () => {
  async function manifests(options, request = {}) {
    const cluster = openCluster(
      { ...CLUSTER, ...options },
      { numProcesses: 3, framework: pytorch(), ...request },
    );
    return parseAllDocuments(await cluster.describe(), { version: "1.1" }).map((document) => document.toJS());
  }

  /** Each object's kind and role, with its numbers of pods. */
  function outline({ kind, metadata, spec = {} }) {
    const { completions, pytorchReplicaSpecs, tfReplicaSpecs, mpiReplicaSpecs } = spec as Record<
      string,
      never
    >;
    const replicas = Object.entries<{ replicas: number }>(
      pytorchReplicaSpecs ?? tfReplicaSpecs ?? mpiReplicaSpecs ?? {},
    );
    const counts = replicas.flatMap(([type, { replicas }]) => [type, replicas]);
    return [kind, metadata.name.split("-")[3], completions, ...counts].filter(Boolean).join(" ");
  }

  const withPs = tensorflow({ numPs: 2 });
  const mine = { ...pytorch(), name: "mine", roles: () => [{ name: "actor", count: 3 }] };

  test.each([
    ["native", {}, "Job master 1, Secret, Job worker 2, Service"],
    ["kubeflow", { processesPerNode: 3 }, "Job master 1, Secret"],
    ["kubeflow", {}, "PyTorchJob Worker 3, Secret"],
    ["trainer", {}, "TrainJob, Secret"],
    ["trainer", { processesPerNode: 3 }, "Job worker 1, Secret"],
    ["native", { framework: withPs }, "Job chief 1, Secret, Job ps 2, Service"],
    [
      "kubeflow",
      { framework: withPs, numProcesses: 6, processesPerNode: 2 },
      "TFJob Chief 1 Worker 2 PS 1, Secret",
    ],
    ["kubeflow", { framework: mxnet() }, "Job worker 1, Secret, Job server 1, Job scheduler 1, Service"],
    ["kubeflow", { framework: horovod() }, "Job launcher 1, Secret, Job worker 3, Service"],
    ["mpi", { framework: withPs }, "MPIJob Launcher 1 Worker 3, Secret"],
    ["mpi", { framework: horovod(), processesPerNode: 3 }, "Job worker 1, Secret"],
    ["kubeflow", { framework: mine }, "Job actor 3, Secret, Service"],
  ])("%s gives the spawner's objects (%#)", async (backend, request, expected) => {
    expect((await manifests({ backend }, request)).map(outline).join(", ")).toBe(expected);
  });

  test("a role's options replace or extend the common ones, and only roles that compute ask for GPUs", async () => {
    const options = {
      backend: "kubeflow",
      resources: { limits: { memory: "1Gi" } },
      nodeSelector: { pool: "a" },
      labels: { team: "x" },
      roles: {
        worker: { resources: { limits: { "amd.com/gpu": 4 } }, labels: { spot: true } },
        ps: { image: "small", nodeSelector: { pool: "b" }, tolerations: [{ key: "k" }] },
      },
    };
    const [job] = await manifests(options, { framework: withPs, numProcesses: 4, useGpu: true });
    const { Chief, Worker, PS } = job.spec.tfReplicaSpecs;
    expect([Chief, Worker, PS].map(({ template }) => template.spec.containers[0].resources.limits)).toEqual([
      { memory: "1Gi", "nvidia.com/gpu": 1 },
      { "amd.com/gpu": 4 },
      { memory: "1Gi" },
    ]);
    expect(Worker.template).toMatchObject({
      metadata: { labels: { team: "x", spot: "true" } },
      spec: { nodeSelector: { pool: "a" }, containers: [{ image: "trainer" }] },
    });
    expect(PS.template.spec).toMatchObject({
      nodeSelector: { pool: "b" },
      tolerations: [{ key: "k" }],
      containers: [{ image: "small" }],
    });
  });

  test("a launcher takes none of the workers' resources", async () => {
    const [job] = await manifests({ backend: "mpi", resources: { limits: { cpu: 8 } } }, { useGpu: true });
    const { Launcher, Worker } = job.spec.mpiReplicaSpecs;
    expect([Launcher, Worker].map(({ template }) => template.spec.containers[0].resources)).toEqual([
      undefined,
      { limits: { cpu: 8, "nvidia.com/gpu": 1 } },
    ]);
  });

  test("a PyTorchJob has a master only where roles tell its pods apart", async () => {
    const [job] = await manifests({ backend: "kubeflow", roles: { master: { image: "first" } } });
    expect(outline(job)).toBe("PyTorchJob Master 1 Worker 2");
  });

  test("pods keep Istio out, unless their annotations let it in", async () => {
    const name = "sidecar.istio.io/inject";
    const [master, , worker] = await manifests({ roles: { worker: { annotations: { [name]: true } } } });
    const values = [master, worker].map(({ spec }) => spec.template.metadata.annotations[name]);
    expect(values).toEqual(["false", "true"]);
  });

  test("an MPIJob can be set up for an image whose user is not root", async () => {
    const command = ["/usr/sbin/sshd", "-De", "-f", "/home/me/sshd_config"];
    const roles = { worker: { container: { command } } };
    const [{ spec }] = await manifests({ backend: "mpi", sshAuthMountPath: "/home/me/.ssh", roles });
    expect(spec.sshAuthMountPath).toBe("/home/me/.ssh");
    expect(spec.mpiReplicaSpecs.Worker.template.spec.containers[0].command).toEqual(command);
  });

  test("a TrainJob takes its runtime, GPUs and variables from the options", async () => {
    const env = [{ name: "A", value: "b" }];
    const options = { backend: "trainer", runtime: "TrainingRuntime/ours", container: { env } };
    const [{ spec }] = await manifests(options, { useGpu: true, processesPerNode: 3 });
    expect(spec).toMatchObject({
      runtimeRef: { kind: "TrainingRuntime", name: "ours" },
      trainer: { numNodes: 1, numProcPerNode: 3, env, resourcesPerNode: { limits: { "nvidia.com/gpu": 3 } } },
    });
  });

  test.each(["native", "kubeflow", "mpi", "trainer"])(
    "%s puts one suspended object in the queue",
    async (backend) => {
      const all = await manifests({ backend, queue: "gpus" });
      const [{ metadata, spec }] = all;
      expect([metadata.labels["kueue.x-k8s.io/queue-name"], (spec.runPolicy ?? spec).suspend]).toEqual([
        "gpus",
        true,
      ]);
      expect(JSON.stringify(all).match(/queue-name|"kind":"\w*Job"/g)).toHaveLength(2);
    },
  );

  test.each([
    [{ queue: "gpus" }, { framework: withPs }, /admit this job's roles \(chief, ps\) one by one/],
    [{ runtime: "ours" }, {}, /runtime is for a TrainJob/],
    [{ backend: "trainer" }, { framework: { ...withPs, name: "pytorch" } }, /A TrainJob has one role/],
  ])("%j is refused where it would be honoured only in part", async (options, request, message) => {
    await expect(manifests(options, request)).rejects.toThrow(message);
  });

  test("a role that the job lacks is refused", async () => {
    await expect(manifests({ roles: { chief: {} } })).rejects.toThrow(
      /"chief" .*this job has master, worker/,
    );
  });

  test("--dry-run needs no kubectl, and prints no secret", async () => {
    sandbox.write("cluster.yaml", "\uFEFFimage: trainer\r\nprogram: ./absent\r\nnamespace: ml\r\n");
    const flags = "--dry-run --nnodes 2 --framework horovod --shutdown-timeout 100 --cluster kubernetes";
    const args = [...flags.split(" "), "--cluster-config", "cluster.yaml", sandbox.write("train.py", "")];
    const { code, stdout, stderr } = await sandbox.run(args).done;
    expect([code, stderr]).toEqual([0, ""]);
    const [job, secret] = parseAllDocuments(stdout).map((document) => document.toJS());
    expect(job.spec.template.spec.terminationGracePeriodSeconds).toBe(105);
    expect(secret).toMatchObject({
      metadata: { namespace: "ml" },
      stringData: { token: "(made for each job)", "ssh-key": "(made for each job)" },
    });
  });
});

test.each([
  [{ image: undefined }, /cluster.image to be an image's name/],
  [{ namespace: "../x" }, /cluster.namespace to be up to 63/],
  [{ name: "My Job" }, /cluster.name to be up to 24/],
  [{ queue: "My Queue" }, /cluster.queue to be up to 63/],
  [{ runtime: "Runtime/ours" }, /cluster.runtime to be a name, or TrainingRuntime/],
  [{ resources: { limit: {} } }, /Did you mean "limits"/],
  [{ roles: { worker: { nodeSelectors: {} } } }, /cluster.roles.worker. Did you mean "nodeSelector"/],
  [{ pod: { volumes: {} } }, /cluster.pod.volumes to be an array/],
  [{ container: { volumeMounts: [null] } }, /cluster.container.volumeMounts\[0\] to be an object/],
])("bad options are refused at once: %j", (options, message) => {
  expect(() => new TorchDistributor({ cluster: { ...CLUSTER, ...options } as never })).toThrow(message);
});

test("the declarations that users load do not need the Kubernetes client, which is not installed with ours", () => {
  const entries = Object.values<string>(readManifest().exports).filter((path) => path.endsWith(".js"));
  const files = entries.map((path) => join(packageRoot, path.replace(/js$/, "d.ts")));
  const flags = ["--ignoreConfig", "--listFilesOnly", "--module", "nodenext"];
  const loaded = execFileSync(join(packageRoot, "node_modules/.bin/tsc"), [...flags, ...files], {
    encoding: "utf8",
  });
  expect(loaded).toContain("kubernetes/options.d.ts");
  expect(loaded).not.toContain("@kubernetes");
});

test("a missing kubectl is named", async () => {
  const distributor = new TorchDistributor({ cluster: { ...CLUSTER, program: sandbox.path("kubectl") } });
  await expect(distributor.run(() => 1)).rejects.toThrow(/kubectl was not found/);
});

test("objects that an interrupted kubectl may have made, and that cannot be deleted, are named", async () => {
  const program = sandbox.write(
    "stand-in-kubectl",
    `#!/bin/sh
     [ "$1" = create ] && touch "$0.creating" && exec sleep 1000
     echo "the server is gone" >&2; exit 1`,
  );
  const cancel = new AbortController();
  const distributor = quiet({ cluster: { ...CLUSTER, program }, signal: cancel.signal });
  const notices = collect(distributor, "notice");
  const job = failureOf(distributor.run(() => 1));
  await until(() => expect(sandbox.has("stand-in-kubectl.creating")).toBe(true));
  cancel.abort();
  expect((await job).reason).toBe("aborted");
  expect(notices).toMatchObject([{ message: expect.stringMatching(/could not be removed.*Run: .* delete/) }]);
});

test("an agent that listens serves only a driver with its token, and ends with that one's link", async () => {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  probe.close();
  const agent = sandbox.node([
    cli,
    "agent",
    "--port",
    `${port}`,
    "--token-file",
    sandbox.write("token", "right\n"),
  ]);
  const dial = (token) => dialLink({ token, connect: () => connect(port, "127.0.0.1") });
  await until(() => expect(dial("wrong")).rejects.toThrow(Refusal));
  await (await dial("right")).close();
  expect(await agent.done).toMatchObject({ code: 0, stderr: "" });
});
