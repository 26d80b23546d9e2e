import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../helpers/sandbox.js";
import { python } from "./python.js";

/** Long enough for an engine that starts JVMs on a busy machine. */
export const JOB_TIMEOUT_MS = 400_000;

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/**
 * Puts a user's project on the driver's host, where no other host can see it. `options` gives the distributor's,
 * with `cluster`. Returns a function that starts one of project/jobs.js, or a file, with more options.
 */
export function useProject(network, options) {
  const { driver } = network;
  beforeAll(() => {
    fs.cpSync(here("project"), driver.path("project"), { recursive: true });
    fs.cpSync(here("../jobs/launcher/scripts/ddp.py"), driver.path("project/ddp.py"));
    driver.write("project/package.json", '{ "type": "module" }');
    driver.write("project/data/inputs.json", "[[1], [-1]]");
    fs.mkdirSync(driver.path("project/node_modules"));
    fs.symlinkSync(packageRoot, driver.path("project/node_modules/torch-distributor"));
  });
  afterEach(() => network.untilClean());

  return (job, { cluster, ...more } = {}, { env, under = [] } = {}) => {
    const base = options();
    const all = {
      numProcesses: 2,
      pythonPath: python,
      ...base,
      ...more,
      cluster: cluster === null ? undefined : (base.cluster ?? cluster) && { ...base.cluster, ...cluster },
    };
    const argv = [...under, process.execPath, "drive.js", job, JSON.stringify(all)];
    const started = driver.spawn(argv, { cwd: join(network.disk, "project"), env });
    const cancel = () => void started.child.stdin.end();
    onTestFinished(() => (cancel(), started.done), JOB_TIMEOUT_MS);
    const outcome = async () => {
      const { code, stdout, stderr } = await started.done;
      expect(code, stderr).toBe(0);
      const lines = stdout.trimEnd().split("\n");
      return { error: undefined, ...JSON.parse(lines.pop()), lines: lines.sort(), stderr };
    };
    return { ...started, cancel, outcome };
  };
}

const SCENARIOS = {
  async "trains a callable with DDP on two nodes, and brings back its value and checkpoint"(
    start,
    { driver },
  ) {
    const { error, value, lines, report } = await start("train", {
      files: ["data"],
      storagePath: "kept",
    }).outcome();
    expect(error).toBeUndefined();
    expect(value).toMatchObject({ slope: "3.000", backend: "gloo" });
    expect(value.places).toMatchObject([0, 1].map((rank) => ({ rank, nodeRank: rank, localRank: 0 })));
    expect(lines).toEqual(["[rank 0] slope 3.000", "[rank 1] slope 3.000"]);
    expect(report).toMatchObject([
      { rank: 0, checkpoint: expect.stringMatching(/project\/kept\/checkpoint_000000$/) },
    ]);
    expect(fs.readFileSync(driver.path("project/kept/checkpoint_000000/state"), "utf8")).toBe("3.000");
  },

  async "reuses its ranks for a second run, and then trains a Python file on the same hosts"(start) {
    const { error, lines, earlier } = await start("ddp.py", { reuseRanks: true }).outcome();
    expect(error).toBeUndefined();
    expect(earlier.flat()).toEqual(["1,1", "1,1", "2,2", "2,2"]);
    expect(lines).toEqual(["[rank 0] slope 3.000", "[rank 1] slope 3.000"]);
  },

  async "names a failing rank, with its error, and stops the other"(start) {
    expect((await start("fail").outcome()).error).toMatchObject({
      reason: "failed",
      rank: 1,
      message: expect.stringMatching(/^Rank 1 on \S.* failed with RangeError: the loss is not a number/),
      cause: expect.stringContaining("jobs.js"),
      logTail: expect.arrayContaining(["about to fail"]),
    });
  },

  async "cancels, and lets the ranks end gracefully"(start) {
    const job = start("wait");
    await job.saw("] waiting", 2);
    job.cancel();
    const { error, lines } = await job.outcome();
    expect(error.reason).toBe("aborted");
    expect(lines.filter((line) => line.endsWith("stopped gracefully"))).toHaveLength(2);
  },
};

/** The tests that every engine must pass. `start` is from `useProject`. */
export function testScenarios(network, start) {
  for (const [name, scenario] of Object.entries(SCENARIOS))
    test(name, () => scenario(start, network), JOB_TIMEOUT_MS);
}
