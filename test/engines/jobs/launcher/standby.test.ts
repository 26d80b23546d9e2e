import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cli, collect, failureOf, quiet, stateOf, until, useSandbox } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const SCRIPT = join(import.meta.dirname, "scripts/standby.py");
const sandbox = useSandbox();

function start(options, script = SCRIPT) {
  const env = { OMP_NUM_THREADS: "1", ...options.env };
  const settings = { pythonPath: python, cwd: sandbox.folder, standbyRanks: true, ...options, env };
  const job = quiet(settings).start(script, { args: ["a b"] });
  const [reports, logs, restarts, notices] = ["report", "log", "restart", "notice"].map((name) =>
    collect(job, name),
  );
  return { job, reports, logs, restarts, notices };
}

/** A standby that has made its imports sleeps on its one socket. One that has become a rank has more. */
function isWaiting(pid) {
  const files = () =>
    readdirSync(`/proc/${pid}/fd`)
      .filter((fd) => fd > 2)
      .map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  return (
    readFileSync(`/proc/${pid}/environ`, "utf8").includes("TORCH_DISTRIBUTOR_STANDBY=is-one") &&
    readFileSync(`/proc/${pid}/maps`, "utf8").includes("libtorch_python") &&
    files().filter((file) => file.startsWith("socket:")).length === 1 &&
    stateOf(pid) === "S"
  );
}

async function standbys(count, processes = sandbox.processes) {
  let pids;
  await until(() => expect((pids = processes().filter(isWaiting))).toHaveLength(count));
  return pids;
}

requires(hasPython, "Python with PyTorch")("standbyRanks", () => {
  test("restart in processes that have imported PyTorch as the script does, and see what new ones see", async () => {
    sandbox.write("lib/helper.py", "where = 'outside'");
    sandbox.write("inner/lib/helper.py", "where = 'inside'");
    const { job, reports, restarts } = start({ maxRestarts: 3 });
    const waiting = [];
    for (const attempt of [0, 1]) {
      await until(() => expect(reports).toHaveLength(2 * attempt + 2));
      waiting.push(...(await standbys(2)));
      sandbox.write(`fail-${attempt}`, "");
    }
    await until(() => expect(reports).toHaveLength(6));
    await standbys(2);
    sandbox.write("finish", "");
    await job.result;

    const metrics = reports.map((report) => report.metrics);
    expect(metrics.map(({ hadTorch }) => hadTorch)).toEqual([false, false, true, true, true, true]);
    expect(new Set(metrics.slice(2).map(({ pid }) => pid))).toEqual(new Set(waiting));
    expect(metrics[0].seen).toMatchObject({
      total: 3,
      threads: 2,
      verbose: true,
      firstThreads: "1",
      helper: "inside",
    });
    for (const { seen } of metrics) expect(seen).toEqual(metrics[0].seen);
    expect(restarts[1].error.message).toMatch(/^Rank 0 failed with ValueError: attempt 1 fails/);
    // The last two standbys never ran the script.
    expect(sandbox.read("starts")).toBe("......");
  }, 180_000);

  test("give way to a new process if they die, and pass on what they printed", async () => {
    const { job, reports, logs } = start({ maxRestarts: 1, env: { PYTHONWARNINGS: "odd" } });
    await until(() => expect(reports).toHaveLength(2));
    const [killed, left] = await standbys(2);
    process.kill(killed, "SIGINT");
    await standbys(1);
    sandbox.write("fail-0", "");
    await until(() => expect(reports).toHaveLength(4));
    job.cancel();
    expect((await failureOf(job.result)).reason).toBe("aborted");

    const served = reports.filter(({ metrics }) => metrics.hadTorch);
    expect(served.map(({ metrics }) => metrics.pid)).toEqual([left]);
    expect(logs.filter(({ line }) => line.startsWith("Invalid -W option"))).toHaveLength(4);
    expect(sandbox.read("starts")).toBe("....");
  }, 180_000);

  test.each(["driver", "agent"])("end when the %s is killed", async (victim) => {
    const flags = ["--standby-ranks", "--max-restarts=1", "--env=OMP_NUM_THREADS=1"];
    const { child, done } = sandbox.run([...flags, SCRIPT], { env: { PYTHON_EXEC: python } });
    const [standby] = await standbys(1);
    const agent = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${standby}/status`, "utf8"))[1]);
    process.kill(victim === "agent" ? agent : child.pid, "SIGKILL");
    await done;
    await until(() => expect(sandbox.leftovers()).toEqual([]));
    expect(sandbox.read("starts")).toBe(".");
  });

  test("are not started behind a shell script, which would run ahead of time, or without restarts", async () => {
    const shell = sandbox.write("run.sh", `#!/bin/sh\nexec ${python} ${SCRIPT}\n`);
    const runs = [["--max-restarts=1", "--no-python", shell], [SCRIPT]].map((args) =>
      sandbox.run(["--standby-ranks", ...args], { env: { PYTHON_EXEC: python, OMP_NUM_THREADS: "1" } }),
    );
    await until(() => expect(sandbox.read("starts")).toBe(".."));
    const environments = sandbox.processes().map((pid) => readFileSync(`/proc/${pid}/environ`, "utf8"));
    expect(environments.filter((text) => text.includes("TORCH_DISTRIBUTOR_STANDBY"))).toEqual([]);
    sandbox.write("finish", "");
    for (const { done } of runs) expect((await done).code).toBe(0);
  });

  describe("with a stand-in for PyTorch", () => {
    const WAITING = `import os, time, torch_distributor
torch_distributor.report({})
while not os.path.exists("finish"): time.sleep(0.05)`;

    async function noticeOf(options, source) {
      const { job, notices } = start(
        { numProcesses: 1, maxRestarts: 1, ...options },
        sandbox.write("train.py", `${source}\n${WAITING}`),
      );
      await until(() => expect(notices).toHaveLength(1));
      sandbox.write("finish", "");
      await job.result;
      return notices[0].message;
    }

    test("say why they cannot import it", async () => {
      sandbox.write("torch.py", "import builtins; builtins.prepared");
      expect(await noticeOf({}, "import builtins; builtins.prepared = True; import torch")).toMatch(
        /could not import PyTorch.*AttributeError.*prepared/,
      );
    });

    test("say that a script in Python's place has none, and never fail an import", async () => {
      sandbox.write("torch.py", "");
      const pythonPath = sandbox.write("python", `#!/bin/sh\nexec ${python} "$@"`);
      const source =
        "import os, unittest.mock\nwith unittest.mock.patch.dict(os.environ, clear=True): import torch";
      expect(await noticeOf({ pythonPath }, source)).toContain(`no standbys, as ${pythonPath} is a script`);
    });
  });

  test("can rely on PyTorch to read no rank, size or address while it is imported", async () => {
    const spy = [
      "import os",
      "read = type(os.environ).__getitem__",
      "type(os.environ).__getitem__ = lambda env, name: print(name) or read(env, name)",
      "import torch._dynamo",
    ];
    const { stdout } = await sandbox.spawn(python, ["-c", spy.join("\n")]).done;
    expect(stdout).toContain("TORCHDYNAMO_VERBOSE");
    expect(stdout).not.toMatch(/^((GROUP_|ROLE_)?(RANK|WORLD_SIZE)|(MASTER|TORCHELASTIC|CROSS)_\w+)$/m);
  });
});

requires(hasPython && canMakeHosts, "Python with PyTorch, and root")("an elastic job's standbys", () => {
  const { hosts } = useNetwork(3);
  const standbyOn = (host) => standbys(1, () => host.processes().map(({ pid }) => pid));

  test("take a new rank and world size", async () => {
    const flags = [
      "--nnodes=2:3",
      "--rdzv-backend=c10d",
      "--rdzv-endpoint=host0",
      "--rdzv-conf=last_call_timeout=1",
    ];
    const command = [process.execPath, cli, "run", "--standby-ranks", ...flags, SCRIPT];
    const startOn = (host) => host.spawn(command, { env: { PYTHON_EXEC: python, OMP_NUM_THREADS: "1" } });
    const [first] = hosts.slice(0, 2).map(startOn);
    await first.saw("rank 0 of 2, new, total 3");
    await standbyOn(hosts[0]);
    const last = startOn(hosts[2]);
    await Promise.all([first.saw("rank 0 of 3, standby, total 6"), last.saw("rank 2 of 3, new, total 6")]);
    await standbyOn(hosts[2]);
    await hosts[1].shutDown();
    await last.saw("rank 1 of 2, standby, total 3");
    for (const host of hosts) host.write("finish", "");
    for (const { done } of [first, last]) expect((await done).code, (await done).stderr).toBe(0);
  }, 180_000);
});
