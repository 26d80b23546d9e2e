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

const CRDS = ["pytorchjobs", "tfjobs", "mpijobs"].map((name) =>
  join(process.env.TORCH_DISTRIBUTOR_TEST_DATA ?? "/absent", `kubeflow-crds/kubeflow.org_${name}.yaml`),
);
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
      /\nInstall Kubeflow's operator for PyTorchJob, or use the native backend.$/,
    );
  });

  const hasAll = CRDS.every(existsSync) && hasMpi && hasTensorflow;
  requires(hasAll, "Kubeflow's CRDs, TensorFlow and MPI")("with real CRDs and a stand-in operator", () => {
    beforeAll(async () => {
      const files = CRDS.map((file) => `--filename=${file}`);
      await kubectl(["create", ...files]);
      await kubectl(["wait", "--for=condition=Established", "--timeout=100s", ...files]);
    });

    async function operate(kind, job) {
      const made = await eventually(async () => (await list(kind))[0] ?? expect.fail(job.output.stderr));
      await kubectl(["create", "--filename=-"], reconcile(made, network.shared));
      const outcome = await succeeded(job);
      expect(await list(kind)).toEqual([]);
      return outcome;
    }

    test("a PyTorchJob trains with DDP", SLOW, async () => {
      const options = { cluster: { backend: "kubeflow" }, numProcesses: 3, processesPerNode: 2 };
      const { value } = await operate("pytorchjobs", start("train", { ...options, files: ["data"] }));
      expect(value).toMatchObject({ slope: "3.000", places: [0, 0, 1].map((nodeRank) => ({ nodeRank })) });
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
      expect(await dryRun("kubeflow")).toMatch(/^tfjob\S+\nsecret\S+\n$/);
      await expect(dryRun("mpi", "pod.hostNetwrk=1")).rejects.toThrow(/unknown field .*hostNetwrk/);
    });
  });
}
