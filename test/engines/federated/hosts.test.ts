// One small run under other launchers, and in TensorBoard.
import * as fs from "node:fs";
import { join } from "node:path";
import { parseJson } from "#lib/support/records/json.js";
import { expect, test } from "vitest";
import { toYaml } from "#lib/federated/config/source.js";
import { USERS } from "../../federated/helpers/line.js";
import { closeTo, EVERYTHING, weightsIn } from "../../federated/helpers/runs.js";
import { cli, freePort, packageRoot, useSandbox } from "../../helpers/sandbox.js";
import { hasMpiOverSsh, useSshd } from "../jobs/clusters/helpers/sshd.js";
import { useNetwork } from "../helpers/network.js";
import { hasPython, requires, torchrun } from "../helpers/python.js";

const tensorboard = process.env.TORCH_DISTRIBUTOR_TEST_TENSORBOARD_PYTHON ?? "";
const sandbox = useSandbox();

const PROJECT = {
  "config.yaml": toYaml(EVERYTHING),
  "task.ts": fs.readFileSync(join(packageRoot, "test/federated/helpers/line.ts")),
  "data/users.json": JSON.stringify({
    users: [0, 1, 2, 3, 4],
    num_samples: [2, 3, 4, 5, 6],
    user_data: Object.fromEntries(USERS.slice(1).entries()),
  }),
};
const FLAGS = "federate -config config.yaml -task task.ts -dataPath data".split(" ");
const command = (output, ...more) => [
  cli,
  ...FLAGS,
  "--set=client_config.data_config.train.list_of_train_data=users.json",
  `-outputPath=${output}`,
  ...more,
];
const LATEST = "models/latest_model.safetensors";

/** The weights that one local process comes to. */
async function runLocally() {
  for (const [name, content] of Object.entries(PROJECT)) sandbox.write(name, content);
  expect(await sandbox.node(command("local")).done).toMatchObject({ code: 0, stderr: "" });
  return closeTo(await weightsIn(sandbox.path("local", LATEST)), 10);
}

requires(hasPython, "Python")("under torchrun, as FLUTE is started", () => {
  test("the command trains on torchrun's ranks", async () => {
    const expected = await runLocally();
    const flags = [
      "--nproc_per_node=2",
      `--master_port=${await freePort()}`,
      "--no-python",
      process.execPath,
    ];
    const { code, stdout, stderr } = await sandbox.spawn(torchrun, [...flags, ...command("out")]).done;
    expect(code, stderr).toBe(0);
    expect(stdout.match(/round 8\/8/g)).toHaveLength(1);
    expect(await weightsIn(sandbox.path("out", LATEST))).toEqual(expected);
    // torchrun leaves its own folder of logs.
    for (const name of sandbox.leftovers().filter((name) => name.startsWith("torchelastic_"))) {
      fs.rmSync(sandbox.path("tmp", name), { recursive: true });
    }
  });
});

requires(fs.existsSync(tensorboard), "TensorBoard")("TensorBoard", () => {
  test("shows a run's metrics by round, and its config", async () => {
    await runLocally();
    const reader = join(import.meta.dirname, "../tune/read_events.py");
    const { stdout } = await sandbox.spawn(tensorboard, [reader, "local"]).done;
    const history = sandbox
      .read("local/log/metrics.jsonl")
      .trimEnd()
      .split("\n")
      .map((line) => parseJson(line));
    const losses = history.map((metrics) => [metrics["round"], Math.fround(metrics["val/loss"])]);
    expect(parseJson(stdout)).toMatchObject({
      log: {
        hparams: { strategy: "DGA", "server_config/max_iteration": 8 },
        scalars: { "val/loss": losses },
      },
    });
  });
});

requires(hasMpiOverSsh, "Open MPI, sshd, Python and root")("on a cluster that shares no files", () => {
  const network = useNetwork(2);
  const { driver } = network;
  useSshd(network);

  test("the task and the data go out, and the checkpoints come back to be resumed", async () => {
    for (const [name, content] of Object.entries(PROJECT)) driver.write(`project/${name}`, content);
    driver.write("project/package.json", '{ "type": "module" }');
    fs.mkdirSync(driver.path("project/node_modules"));
    fs.symlinkSync(packageRoot, driver.path("project/node_modules/torch-distributor"));
    const cluster = "--cluster mpi --cluster-option hosts=host0,host1 --nnodes 2".split(" ");
    const federate = (...flags) =>
      driver.spawn([process.execPath, ...command("out", ...cluster, ...flags)], {
        cwd: join(network.disk, "project"),
      }).done;

    const first = await federate("--set=server_config.max_iteration=3");
    expect(first.code, first.stderr).toBe(0);
    expect(await federate()).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("resuming after round 3"),
    });
    await network.untilClean();
    expect(await weightsIn(driver.path("project/out", LATEST))).toEqual(await runLocally());
  });
});
