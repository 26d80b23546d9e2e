import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "#lib/support/system/programs.js";
import { beforeAll, expect, test } from "vitest";
import { cli } from "../../../../helpers/sandbox.js";
import { hasHorovod, HOROVOD, HOROVOD_SCRIPT, MPICH } from "../helpers/horovod.js";
import { hasTensorflow, TENSORFLOW, TENSORFLOW_SCRIPT } from "../../frameworks/support.js";
import { requires } from "../../../helpers/python.js";
import { JOB_TIMEOUT_MS } from "../../../helpers/scenarios.js";
import { eventually } from "./helpers/cluster.js";
import { IMAGE, machineMounts } from "./helpers/image.js";
import { reconcile } from "./helpers/operator.js";

const CRDS = [
  ...["pytorchjobs", "tfjobs", "mpijobs"].map((name) => `kubeflow.org_${name}`),
  "trainer.kubeflow.org_trainjobs",
].map((name) => join(process.env.TORCH_DISTRIBUTOR_TEST_DATA ?? "/absent", `kubeflow-crds/${name}.yaml`));
/** Every pod may go to either node, so that the job needs no `roles`. */
const ANYWHERE = { roles: undefined, tolerations: [{ key: "reserved", operator: "Exists" }] };
const TENSORFLOW_SUMS = ["[rank 0] chief sum 3.0", "[rank 1] worker sum 3.0"];
const SLOW = { timeout: JOB_TIMEOUT_MS };
const hasMpi = hasHorovod && Boolean(findProgram("ompi_info") && findProgram("sshd"));

function horovodWith(cluster) {
  const PATH = `${dirname(MPICH)}:${dirname(process.execPath)}:/usr/bin`;
  const container = { ...machineMounts().container, env: [{ name: "PATH", value: PATH }] };
  return { ...HOROVOD, cluster: { ...cluster, mpiImplementation: "MPICH", container } };
}

const placesIn = ({ report }) =>
  report.map(({ metrics }) => `${metrics.rank} ${metrics.host.split("-").slice(3).join("-")}`).sort();

export function testSpawners({ network, kubectl, list }, start) {
  async function succeeded(job) {
    const outcome = await job.outcome();
    expect(outcome.error).toBeUndefined();
    return outcome;
  }

  const setSuspend = (object, suspend) =>
    kubectl(["patch", object, "--type=merge", `--patch=${JSON.stringify({ spec: { suspend } })}`]);

  test("mxnet's roles find their scheduler, each from a pod of its own role", SLOW, async () => {
    const script = fileURLToPath(new URL("helpers/dmlc_roll_call.py", import.meta.url));
    const job = start(script, { framework: "mxnet", numProcesses: 4, processesPerNode: 2 });
    expect((await succeeded(job)).lines).toEqual(
      [0, 1].map((rank) => `[rank ${rank}] scheduler-0 saw server-0 worker-0 worker-0`),
    );
  });

  test(
    "a user's own wrapper, built on deepspeed(), has its roles and its config in each pod",
    SLOW,
    async () => {
      const driver = `import { readFileSync } from "node:fs";
      import { deepspeed, TorchDistributor } from "torch-distributor";
      const roles = () => [{ name: "learner", count: 1 }, { name: "actor", count: 1 }];
      const framework = { ...deepspeed({ config: { steps: 3 } }), name: "mine", roles };
      const look = () => [process.env.ROLE_NAME, readFileSync(process.argv.at(-1), "utf8")].join(" ");
      const cluster = JSON.parse(process.argv[2]);
      console.log(JSON.stringify(await new TorchDistributor({ numProcesses: 2, framework, cluster }).runAll(look)));`;
      const cluster = JSON.stringify({ kind: "kubernetes", image: IMAGE, ...machineMounts() });
      const argv = [process.execPath, network.driver.write("project/own.js", driver), cluster];
      const { code, stdout, stderr } = await network.driver.spawn(argv).done;
      expect(code, stderr).toBe(0);
      expect(JSON.parse(stdout)).toEqual(['learner {"steps":3}', 'actor {"steps":3}']);
    },
  );

  requires(hasTensorflow, "TensorFlow")("tensorflow", () => {
    test("completes an all-reduce on two nodes", SLOW, async () => {
      expect((await succeeded(start(TENSORFLOW_SCRIPT, TENSORFLOW))).lines).toEqual(TENSORFLOW_SUMS);
    });
  });

  requires(hasMpi, "Horovod, Open MPI and sshd")("horovod", () => {
    test("completes an all-reduce over the job's own sshd", SLOW, async () => {
      const job = start(HOROVOD_SCRIPT, { ...horovodWith(), numProcesses: 3, processesPerNode: 2 });
      expect((await succeeded(job)).lines).toEqual(
        [2, 2, 1].map((size, rank) => `[rank ${rank}] sum 6 on a node of ${size}`),
      );
    });

    test.each([
      [1, ["0 worker-0", "1 worker-1"]],
      [2, ["0 worker-0", "1 worker-0"]],
    ])("Open MPI starts %i ranks in each pod", SLOW, async (processesPerNode, places) => {
      const job = start("describeRank", { framework: "horovod", processesPerNode });
      expect(placesIn(await succeeded(job))).toEqual(places);
    });
  });

  test("a cluster without Kubeflow is told apart", async () => {
    const { error } = await start("wait", { cluster: { backend: "kubeflow" } }).outcome();
    expect(error.message).toMatch(
      /\nInstall Kubeflow's operator for PyTorchJob, or use the native backend. .* use "trainer" there.$/,
    );
  });

  test("a job waits in its queue as one Job, and is told of a preemption", SLOW, async () => {
    // The test does by hand what Kueue would: it lifts the suspension to admit, and sets it again to preempt.
    const job = start("wait", { cluster: { ...ANYWHERE, queue: "gpus" } });
    await job.saw("is in the queue gpus");
    const [{ metadata, spec }, ...others] = await list("jobs", "--selector=kueue.x-k8s.io/queue-name=gpus");
    expect([spec.suspend, spec.parallelism, others, await list("pods")]).toEqual([true, 2, [], []]);
    await setSuspend(`job/${metadata.name}`, false);
    await job.saw("] waiting", 2);
    await setSuspend(`job/${metadata.name}`, true);
    expect((await job.outcome()).error.message).toContain(`The Job ${metadata.name} was suspended`);
  });

  const hasAll = CRDS.every(existsSync) && hasMpi && hasTensorflow;
  requires(hasAll, "Kubeflow's CRDs, TensorFlow and MPI")("with real CRDs and a stand-in operator", () => {
    beforeAll(async () => {
      const files = CRDS.map((file) => `--filename=${file}`);
      await kubectl(["create", ...files]);
      await kubectl(["wait", "--for=condition=Established", "--timeout=100s", ...files]);
    });

    const madeBy = (job, kind) =>
      eventually(async () => (await list(kind))[0] ?? expect.fail(job.output.stdout + job.output.stderr));

    const makePods = async (job, kind) =>
      kubectl(["create", "--filename=-"], reconcile(await madeBy(job, kind), network.shared));

    async function operate(kind, job) {
      await makePods(job, kind);
      const outcome = await succeeded(job);
      expect(await list(kind)).toEqual([]);
      return outcome;
    }

    test("a PyTorchJob trains with DDP", SLOW, async () => {
      const options = { cluster: { ...ANYWHERE, backend: "kubeflow" }, numProcesses: 3, processesPerNode: 2 };
      const { value } = await operate("pytorchjobs", start("train", { ...options, files: ["data"] }));
      expect(value).toMatchObject({ slope: "3.000", places: [0, 0, 1].map((nodeRank) => ({ nodeRank })) });
    });

    test("a TrainJob is admitted from its queue, and trains with DDP", SLOW, async () => {
      const options = { cluster: { ...ANYWHERE, backend: "trainer", queue: "gpus" }, files: ["data"] };
      const job = start("train", { ...options, numProcesses: 3, processesPerNode: 2 });
      const { metadata, spec } = await madeBy(job, "trainjobs");
      expect([metadata.labels["kueue.x-k8s.io/queue-name"], spec.suspend]).toEqual(["gpus", true]);
      await setSuspend(`trainjob/${metadata.name}`, false);
      const { value } = await operate("trainjobs", job);
      expect(value).toMatchObject({ slope: "3.000", places: [0, 0, 1].map((nodeRank) => ({ nodeRank })) });
    });

    test("a TrainJob's pod passes SIGTERM on, and says why it could not start", SLOW, async () => {
      const cluster = { ...ANYWHERE, backend: "trainer", runtime: "torch-distributed" };
      const job = start("wait", { cluster, numProcesses: 1 });
      await makePods(job, "trainjobs");
      await job.saw("] waiting");
      await kubectl(["delete", "pods", "--all", "--wait=false"]);
      const { error, lines } = await job.outcome();
      expect(error.message).toMatch(/: its agent got SIGTERM.$/);
      expect(lines).toContain("[rank 0] stopped gracefully");

      const broken = start("wait", { cluster: { ...cluster, packagePath: "/absent" }, numProcesses: 1 });
      await makePods(broken, "trainjobs");
      expect((await broken.outcome()).error.message).toMatch(
        /ended with code 127 .*\n.* has neither \/absent/,
      );
    });

    test("a field that a TrainJob cannot set is named, with the fix", async () => {
      const { error } = await start("wait", {
        cluster: { backend: "trainer", pod: { hostIPC: true } },
      }).outcome();
      expect(error.message).toMatch(/unknown field .*hostIPC.*\nA TrainJob can set only some/);
    });

    test("a TFJob completes TensorFlow's all-reduce", SLOW, async () => {
      const job = start(TENSORFLOW_SCRIPT, { ...TENSORFLOW, cluster: { backend: "kubeflow" } });
      expect((await operate("tfjobs", job)).lines).toEqual(TENSORFLOW_SUMS);
    });

    test("an MPIJob trains with DDP under Open MPI", SLOW, async () => {
      const job = start("train", { cluster: { backend: "mpi" }, files: ["data"] });
      expect((await operate("mpijobs", job)).value.slope).toBe("3.000");
    });

    test("an MPIJob completes Horovod's all-reduce under MPICH", SLOW, async () => {
      const job = start(HOROVOD_SCRIPT, horovodWith({ backend: "mpi" }));
      expect((await operate("mpijobs", job)).lines).toEqual(
        [0, 1].map((rank) => `[rank ${rank}] sum 3 on a node of 1`),
      );
    });

    test("the API server takes what a dry run prints, and would refuse a wrong field", async () => {
      const dryRun = async (backend, ...flags) => {
        const settings = ["image=trainer", `backend=${backend}`, "labels.spot=yes", ...flags];
        const args = ["--dry-run", "--nnodes=3", "--cluster=kubernetes", "--framework=tensorflow"];
        const options = settings.map((setting) => `--cluster-option=${setting}`);
        const argv = [process.execPath, cli, "run", ...args, ...options, TENSORFLOW_SCRIPT];
        const { stdout } = await network.driver.spawn(argv).done;
        return kubectl(["create", "--dry-run=server", "--output=name", "--filename=-"], stdout);
      };
      expect(await dryRun("native")).toMatch(/^job\S+-chief\nsecret\S+\njob\S+-worker\nservice\S+\n$/);
      expect(await dryRun("mpi", "queue=gpus", "sshAuthMountPath=/home/me/.ssh")).toMatch(
        /^mpijob\S+\nsecret\S+\n$/,
      );
      expect(await dryRun("kubeflow", "queue=gpus")).toMatch(/^tfjob\S+\nsecret\S+\n$/);
      await expect(dryRun("mpi", "pod.hostNetwrk=1")).rejects.toThrow(/unknown field .*hostNetwrk/);
    });
  });
}
