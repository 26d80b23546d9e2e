import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import runCommand from "#lib/cli/run/index.js";
import { cli, freePort, useSandbox } from "../helpers/sandbox.js";

const sandbox = useSandbox();
const shell = (script) => ["--no-python", "sh", "-c", script];
const lines = (text) => text.trimEnd().split("\n").sort();

describe("the command line", () => {
  test("takes both spellings, prefixes and PET_ variables, of which the command line wins", async () => {
    const port = await freePort();
    const env = { PET_NPROC_PER_NODE: "5", PET_ROLE: "trainer", PET_MODULE: "0", PET_NO_PYTHON: "1" };
    const flags = [
      "--nproc_per_node=2",
      "--max_re",
      3,
      "--master_port",
      port,
      "--rdzv-id=a_b",
      "--nnodes",
      "1:1",
    ];
    const script = "echo $WORLD_SIZE $ROLE_NAME $TORCHELASTIC_MAX_RESTARTS $MASTER_PORT $TORCHELASTIC_RUN_ID";
    const { stdout, code } = await sandbox.run([...flags, "sh", "-c", script], { env }).done;
    expect([code, lines(stdout)]).toEqual([
      0,
      [0, 1].map((rank) => `[rank ${rank}] 2 trainer 3 ${port} a_b`),
    ]);
  });

  test("passes on all that follows the script, but for ${local_rank}", async () => {
    sandbox.write("args.ts", "console.log(JSON.stringify(process.argv.slice(2) as string[]));");
    const args = ["--log", "--nproc_per_node", "4", "--", "-h", "--version", "$$", "$local_rank", "", "a b"];
    const { stdout } = await sandbox.run(["args.ts", ...args, "--gpu=${local_rank}"]).done;
    expect(stdout).toBe(`[rank 0] ${JSON.stringify([...args, "--gpu=0"])}\n`);
  });

  test("gives the ranks its standard input", async () => {
    const { child, done } = sandbox.run(["--no-python", "cat"]);
    child.stdin.end("typed\n");
    expect((await done).stdout).toBe("[rank 0] typed\n");
  });

  test.each([
    ["--nnodes 4:1", /--nnodes.*MIN:MAX/],
    ["--checkpoint-config keep=1", /Did you mean "numToKeep"/],
    ["--host-timeout 1", /at least 2 seconds/],
    ["--rdzv_backend etcd", /--rdzv-backend.*etcd.*not supported/],
    ["--rdzv-conf store_type=file", /--rdzv-conf.*store_type=file/],
    ["--numa-binding node", /--numa-binding.*not supported/],
    ["--logs_specs mine", /--logs-specs.*not supported/],
    ["--event-log-handler console", /--event-log-handler.*not supported/],
    ["--run-path --start-method fork", /--start-method fork/],
    ["--nproc-per-node xpu", /--nproc-per-node.*not supported/],
    ["--nproc-per-node 0", /from 1 to/],
    ["--nproc-per-nod3 2", /Did you mean --nproc-per-node/],
    ["--tee 4", /--tee.*3 \(both\)/],
    ["--signals-to-handle SIGKILL", /SIGKILL is not/],
    ["--rdzv-endpoint a:b", /HOST:PORT/],
    ["-m --no-python", /cannot be used together/],
    ["--nnodes 2 --node-rank 2", /must be below --nnodes/],
    ["--nnodes 2 --standalone", /for one node/],
    ["--nnodes 2 --rdzv-backend c10d", /needs --rdzv-endpoint/],
    ["--cluster pbs", /choices are .*slurm/],
    ["--cluster slurm --cluster-option partion=gpu", /Did you mean "partition"/],
    ["--cluster slurm --cluster-option gpu", /NAME=VALUE/],
    ["--cluster slurm --cluster-option driverPort=high", /cluster.driverPort to be an integer/],
    ["--cluster slurm --cluster-config absent.yaml", /absent.yaml cannot be read/],
    ["--cluster slurm --standalone", /--standalone cannot be used with --cluster/],
    ["--cluster slurm --nproc-per-node gpu", /give a number/],
    ["--cluster slurm --files absent", /absent, which does not exist/],
    ["--cluster-option partition=gpu", /need --cluster/],
    ["--dry-run", /needs --cluster/],
    ["--framework horovod --nnodes 2", /needs --cluster mpi/],
  ])("refuses %s", async (flags, message) => {
    const command = runCommand()
      .exitOverride()
      .configureOutput({ writeErr() {} });
    const args = [...flags.split(" "), sandbox.write("train.js", "")];
    await expect(command.parseAsync(args, { from: "user" })).rejects.toThrow(message);
  });

  test("exits with 2 when it is wrong, and with 0 after help", async () => {
    expect((await sandbox.run(["--nnodes=2:1", "train.py"]).done).code).toBe(2);
    const help = await sandbox.node([cli, "help", "run"]).done;
    expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining("--nproc-per-node") });
  });
});

describe("--dry-run", () => {
  test.each([
    ["slurm --cluster-option partition=7", /^srun --nodes=2 --ntasks=2 .*--cpus-per-task=4 --partition=7 /],
    ["slurm --framework horovod", /^srun --nodes=2 --ntasks=8 --ntasks-per-node=4 /],
    ["mpi --cluster-option hosts=a,b --cluster-option program=./absent", /^\S+ -np 2 .*--host a,b /],
    [
      "spark --cluster-config spark.yaml --cluster-option conf.spark.ui.port=1",
      /spark-submit --master yarn .*--conf 'spark.app.name=a b' --conf spark.ui.port=1 .*"numProcesses":8/,
    ],
  ])("prints the command of --cluster %s", async (flags, command) => {
    sandbox.write("spark.yaml", "\uFEFFmaster: yarn\r\n\r\nconf:\r\n  spark.app.name: a b\r\n");
    const args = `--dry-run --nnodes 2 --nproc-per-node 4 --cluster ${flags}`.split(" ");
    const { code, stdout, stderr } = await sandbox.run([...args, sandbox.write("train.py", "")]).done;
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toMatch(command);
  });
});

describe("a failure", () => {
  test.each([
    [shell("[ $RANK = 1 ] && exit 7; sleep 1000"), 7, "Rank 1 exited with code 7."],
    [shell("[ $RANK = 1 ] && kill -SEGV $$; sleep 1000"), 139, "Rank 1 was killed by SIGSEGV."],
    [["--no-python", "./no-such-program"], 127, '"./no-such-program" was not found'],
    [["missing.py"], 1, "missing.py"],
  ])("of %j gives the exit code %i", async (args, code, message) => {
    const outcome = await sandbox.run(["--nproc-per-node", 2, ...args]).done;
    expect(outcome).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });

  test("of a hidden rank is shown with its stack and last lines, and goes to our own error file", async () => {
    sandbox.write(
      "train.js",
      `function step() { throw new Error("unique"); }
       console.log("last words", process.env.RANK);
       if (process.env.RANK === "1") step();`,
    );
    const env = { TORCHELASTIC_ERROR_FILE: sandbox.path("outer/error.json") };
    const args = [
      "--nproc-per-node=2",
      "--local-ranks-filter=0",
      "--no-python",
      process.execPath,
      "train.js",
    ];
    const { code, stdout, stderr } = await sandbox.run(args, { env }).done;
    expect(code).toBe(1);
    expect(stdout).not.toContain("rank 1");
    expect(stderr).toMatch(/Rank 1 failed with Error: unique.*last words 1.*at step/s);
    expect(JSON.parse(sandbox.read("outer/error.json")).message).toMatchObject({
      message: "Error: unique",
      errorCode: 1,
    });
  });

  test("to get the master port comes before any rank starts", async () => {
    const taken = createServer().listen(0, "127.0.0.1");
    await once(taken, "listening");
    const outcome = await sandbox.run(["--master-port", taken.address().port, ...shell("echo started")]).done;
    taken.close();
    expect(outcome).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("EADDRINUSE") });
  });
});

describe("logs", () => {
  const talk = shell("echo out $RANK; echo err $RANK >&2");

  test("go where --redirects and --tee say, in torchrun's layout", async () => {
    const flags = [
      "--nproc-per-node=3",
      "--log-dir=logs",
      "-r",
      "0:3,1:2",
      "-t",
      "1:1",
      "--duplicate-stdout-filters=x,t 1",
    ];
    const { stdout, stderr } = await sandbox.run([...flags, ...talk]).done;
    expect([lines(stdout), stderr]).toEqual([["[default1]:out 1", "[rank 2] out 2"], "[rank 2] err 2\n"]);
    const [run] = readdirSync(sandbox.path("logs"));
    const files = readdirSync(sandbox.path("logs", run, "attempt_0"), { recursive: true }).filter((name) =>
      name.endsWith(".log"),
    );
    expect(
      Object.fromEntries(files.map((name) => [name, sandbox.read("logs", run, "attempt_0", name)])),
    ).toEqual({
      "0/stdout.log": "out 0\n",
      "0/stderr.log": "err 0\n",
      "1/stdout.log": "out 1\n",
      "1/stderr.log": "err 1\n",
      "filtered_stdout.log": "[default1]:out 1\n",
    });
  });

  test("follow the prefix template, and without --log-dir are kept where the command says", async () => {
    const env = { TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE: "${role_name}/$rank/${other}>" };
    const { stdout, stderr } = await sandbox.run(["--tee=1", ...talk], { env }).done;
    expect(stdout).toBe("default/0/${other}>out 0\n");
    const [, folder] = /the logs are in (.*)/.exec(stderr);
    expect(readdirSync(`${folder}/attempt_0/0`)).toEqual(["stdout.log"]);
    rmSync(dirname(folder), { recursive: true });
  });
});

describe("signals", () => {
  const trapping = (handler) =>
    shell(`trap '${handler}' INT TERM HUP; sleep 1000 & echo ready; while :; do sleep 0.05; done`);

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("%s is passed on unchanged, and the ranks have time to save", async (signal, code) => {
    sandbox.write(
      "train.js",
      `import fs from "node:fs";
       process.on("${signal}", () => setTimeout(() => (fs.writeFileSync("saved", ""), process.exit(0)), 300));
       setInterval(() => {}, 1000);
       console.log("ready");`,
    );
    const { child, saw, done } = sandbox.run(["train.js"]);
    await saw("ready");
    child.kill(signal);
    expect([(await done).code, sandbox.has("saved")]).toEqual([code, true]);
  });

  test("--shutdown-timeout ends that time", async () => {
    const { child, saw, done } = sandbox.run([
      "--shutdown-timeout=0.2",
      ...trapping("sleep 20; touch saved"),
    ]);
    await saw("ready");
    child.kill("SIGTERM");
    expect([(await done).code, sandbox.has("saved")]).toEqual([143, false]);
  });

  test("a second Ctrl-C kills the ranks and their children at once", async () => {
    const { child, saw, done } = sandbox.run([
      "--nproc-per-node=2",
      "--shutdown-timeout=1000",
      ...trapping(""),
    ]);
    await saw("ready", 2);
    child.kill("SIGINT");
    await saw("stopping the ranks");
    await sleep(100);
    child.kill("SIGINT");
    expect((await done).code).toBe(130);
  });

  test("each rank gets SIGUSR2 once", async () => {
    const script = "trap 'echo warned' USR2; echo ready; while [ ! -e stop ]; do sleep 0.05; done";
    const { child, saw, done } = sandbox.run(["--nproc-per-node=2", ...shell(script)]);
    await saw("ready", 2);
    child.kill("SIGUSR2");
    await saw("warned", 2);
    sandbox.write("stop", "");
    const { code, stdout } = await done;
    expect([code, lines(stdout).filter((line) => line.includes("warned"))]).toEqual([
      0,
      ["[rank 0] warned", "[rank 1] warned"],
    ]);
  });

  const waiting = shell("echo ready; while [ ! -e stop ]; do sleep 0.05; done");

  test("under nohup, a job outlives SIGHUP", async () => {
    const { child, saw, done } = sandbox.spawn("nohup", [process.execPath, cli, "run", ...waiting]);
    await saw("ready");
    child.kill("SIGHUP");
    await saw("ignoring SIGHUP");
    sandbox.write("stop", "");
    expect((await done).code).toBe(0);
  });

  test("SIGHUP ends a job that is told to handle it, and is named", async () => {
    const { child, saw, done } = sandbox.run(["--signals-to-handle=SIGHUP", ...waiting]);
    await saw("ready");
    child.kill("SIGHUP");
    expect(await done).toMatchObject({ code: 129, stderr: expect.stringContaining("after SIGHUP") });
  });
});
