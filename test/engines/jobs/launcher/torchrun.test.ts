import { readdirSync, rmSync } from "node:fs";
import { delimiter } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { cli, freePort, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires, torchrun } from "../../helpers/python.js";

const sandbox = useSandbox();
const launchers = { torchrun: [torchrun], ours: [process.execPath, cli, "run"] };

async function launch(name, args, env) {
  const [program, ...prefix] = launchers[name];
  return sandbox.spawn(program, [...prefix, ...args.map(String)], { env }).done;
}

/** What `observe` sees under real torchrun, and under us. */
async function underBoth(observe) {
  const seen = {};
  for (const name of ["torchrun", "ours"]) {
    seen[name] = await observe(name);
    // torchrun leaves a folder in TMPDIR.
    const litter = readdirSync(sandbox.path("tmp")).filter((entry) => name === "torchrun" && entry);
    for (const entry of litter) rmSync(sandbox.path("tmp", entry), { recursive: true });
  }
  return seen;
}

/** A worker's view, less what is ours alone, and the names that are new in each run. */
function readView(file, varying = []) {
  const { env, argv, unbuffered } = JSON.parse(sandbox.read(file));
  rmSync(sandbox.path(file));
  env.PYTHONPATH = env.PYTHONPATH.split(delimiter)[0];
  env.TORCHELASTIC_ERROR_FILE = env.TORCHELASTIC_ERROR_FILE.split("/").slice(-3).join("/");
  for (const name of varying) env[name] &&= "set";
  return {
    argv,
    unbuffered,
    env: Object.entries(env)
      .filter(([name]) => !name.startsWith("TORCH_DISTRIBUTOR_"))
      .sort(([a], [b]) => a.localeCompare(b)),
  };
}

requires(hasPython, "Python with PyTorch")("beside real torchrun", () => {
  beforeEach(() => {
    vi.stubEnv("PYTHON_EXEC", python);
    vi.stubEnv("PYTHONPATH", "/the/users/own");
    sandbox.write(
      "view.py",
      [
        "import json, os, sys",
        "view = {'env': dict(os.environ), 'argv': sys.argv, 'unbuffered': sys.stdout.write_through}",
        "json.dump(view, open(f\"view-{os.environ['RANK']}.json\", 'w'))",
      ].join("\n"),
    );
  });

  test("the workers of one node see the same environment and arguments", async () => {
    const args = [
      "--standalone",
      "--nproc_per_node",
      2,
      "--role=trainer",
      "-m",
      "view",
      "--gpu",
      "${local_rank}",
    ];
    const { torchrun, ours } = await underBoth(async (name) => {
      expect(await launch(name, args, { PET_MAX_RESTARTS: "3" })).toMatchObject({ code: 0 });
      return [0, 1].map((rank) =>
        readView(`view-${rank}.json`, ["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"]),
      );
    });
    expect(ours).toEqual(torchrun);
  });

  test("the workers of two unequal nodes see the same environment", async () => {
    const shared = [
      "--nnodes=2",
      "--master-addr=127.0.0.1",
      `--master-port=${await freePort()}`,
      "--rdzv-id=job",
    ];
    const { torchrun, ours } = await underBoth(async (name) => {
      const nodes = [
        launch(name, [...shared, "--node-rank=0", "view.py"]),
        launch(name, [...shared, "--node-rank=1", "--nproc-per-node=2", "--virtual-local-rank", "view.py"]),
      ];
      expect(await Promise.all(nodes)).toMatchObject([{ code: 0 }, { code: 0 }]);
      return [0, 1, 2].map((rank) => readView(`view-${rank}.json`));
    });
    expect(ours).toEqual(torchrun);
  });

  test("the log folder has the same files, and the console the same tee'd lines", async () => {
    const talk = ["--no-python", "sh", "-c", "echo out ${local_rank}; echo err ${local_rank} >&2"];
    const flags = ["--nproc-per-node=2", "--redirects=0:2", "--tee=1", "--duplicate-stdout-filters=out 1"];
    const { torchrun, ours } = await underBoth(async (name) => {
      const { stdout } = await launch(name, [...flags, "--log-dir", name, ...talk]);
      const [run] = readdirSync(sandbox.path(name));
      const files = readdirSync(sandbox.path(name, run), { recursive: true }).filter((file) =>
        file.endsWith(".log"),
      );
      const contents = Object.fromEntries(files.map((file) => [file, sandbox.read(name, run, file)]));
      return { contents, console: stdout.split("\n").sort() };
    });
    expect(ours).toEqual(torchrun);
  });

  test("we read the error file of Python's @record", async () => {
    sandbox.write(
      "train.py",
      [
        "import os",
        "from torch.distributed.elastic.multiprocessing.errors import record",
        "def train(): raise KeyError('recorded')",
        "try: record(train)()",
        "except KeyError: os._exit(5)",
      ].join("\n"),
    );
    const { code, stderr } = await launch("ours", ["train.py"]);
    expect([code, stderr]).toEqual([
      5,
      expect.stringMatching(/Rank 0 failed with KeyError: 'recorded'.*in train/s),
    ]);
  });

  test("torchrun reads the error file of a Node worker, and of our command", async () => {
    sandbox.write(
      "train.js",
      `import "torch-distributor"; (function step() { throw new Error("unique"); })();`,
    );
    for (const worker of [[process.execPath], launchers.ours]) {
      const { stderr } = await launch("torchrun", ["--log-dir=logs", "--no-python", ...worker, "train.js"]);
      expect(stderr).toMatch(/Root Cause.*traceback : Error: unique\s+at step/s);
    }
  });
});
