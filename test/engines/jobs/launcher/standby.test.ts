import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, collect, failureOf, quiet, until, useSandbox } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const SCRIPT = join(import.meta.dirname, "scripts/standby.py");
const STANDBY = /TORCH_DISTRIBUTOR_STANDBY=[^\0]*_dynamo/;
const sandbox = useSandbox();

function start(options) {
  const env = { OMP_NUM_THREADS: "1" };
  const settings = { pythonPath: python, cwd: sandbox.folder, standbyRanks: true, env, ...options };
  const job = quiet(settings).start(SCRIPT, { args: ["a b"] });
  return {
    job,
    reports: collect(job, "report"),
    logs: collect(job, "log"),
    restarts: collect(job, "restart"),
  };
}

/** The standbys that are to make both of the script's imports, but for those that have become ranks. */
async function standbys(count, reports = []) {
  let pids;
  const isStandby = (pid) =>
    STANDBY.test(readFileSync(`/proc/${pid}/environ`, "utf8")) &&
    !reports.some(({ metrics }) => metrics.pid === pid);
  await until(() => expect((pids = sandbox.processes().filter(isStandby))).toHaveLength(count));
  return pids;
}

requires(hasPython, "Python with PyTorch")("standbyRanks", () => {
  test("restart in processes that have imported PyTorch as the script does, and see what new ones see", async () => {
    const { job, reports, restarts } = start({ maxRestarts: 2 });
    const waiting = [];
    for (const attempt of [0, 1]) {
      await until(() => expect(reports).toHaveLength(2 * attempt + 2));
      waiting.push(...(await standbys(2, reports)));
      sandbox.write(`fail-${attempt}`, "");
    }
    await until(() => expect(reports).toHaveLength(6));
    await standbys(2, reports);
    sandbox.write("finish", "");
    await job.result;

    const metrics = reports.map((report) => report.metrics);
    expect(metrics.map(({ hadTorch }) => hadTorch)).toEqual([false, false, true, true, true, true]);
    expect(new Set(metrics.slice(2).map(({ pid }) => pid))).toEqual(new Set(waiting));
    expect(metrics[0].seen).toMatchObject({ total: 3, threads: 2, verbose: true, firstThreads: "1" });
    for (const { seen } of metrics) expect(seen).toEqual(metrics[0].seen);
    expect(restarts[1].error.message).toMatch(/^Rank 0 failed with ValueError: attempt 1 fails/);
    // The last two standbys never ran the script.
    expect(sandbox.read("starts")).toBe("......");
  }, 180_000);

  test("give way to a new process if they die, and pass on what they printed", async () => {
    const pythonPath = sandbox.write("python", `#!/bin/sh\necho started $$\nexec ${python} "$@"`);
    const { job, reports, logs } = start({ maxRestarts: 1, pythonPath });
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
    expect(logs).toContainEqual(expect.objectContaining({ rank: served[0].rank, line: `started ${left}` }));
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
  const hasStandby = (host) =>
    host.processes().some(({ environment }) => STANDBY.test(environment.join("\0")));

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
    await until(() => expect(hasStandby(hosts[0])).toBe(true));
    const last = startOn(hosts[2]);
    await Promise.all([first.saw("rank 0 of 3, standby, total 6"), last.saw("rank 2 of 3, new, total 6")]);
    await until(() => expect(hasStandby(hosts[2])).toBe(true));
    await hosts[1].shutDown();
    await last.saw("rank 1 of 2, standby, total 3");
    for (const host of hosts) host.write("finish", "");
    for (const { done } of [first, last]) expect((await done).code, (await done).stderr).toBe(0);
  }, 180_000);
});
