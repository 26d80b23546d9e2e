import * as fs from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { until } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";
import { JOB_TIMEOUT_MS, testScenarios, useProject } from "../../helpers/scenarios.js";
import { expectTokenHidden, placesIn } from "./helpers/checks.js";

vi.setConfig({ testTimeout: JOB_TIMEOUT_MS, hookTimeout: JOB_TIMEOUT_MS });

const SPARK_HOME = process.env.TORCH_DISTRIBUTOR_TEST_SPARK_HOME ?? "";
const available = hasPython && canMakeHosts && fs.existsSync(SPARK_HOME);

/** Spark only hands out their numbers, so these need not exist. */
const gpusOf = (index) => [`${2 * index}`, `${2 * index + 1}`];

const filesIn = (folder) =>
  fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => fs.readFileSync(join(entry.parentPath, entry.name), "latin1"));

requires(available, "Spark, Python with PyTorch, and root")("Spark standalone with two workers", () => {
  const network = useNetwork(2);
  const { driver, hosts } = network;
  const master = `spark://${driver.address}:7077`;
  let masterLog;

  beforeAll(async () => {
    Object.assign(network.env, {
      SPARK_HOME,
      PYSPARK_PYTHON: python,
      // Each job starts three JVMs, and these flags halve what that costs.
      JAVA_TOOL_OPTIONS: `-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=${network.disk}/tmp`,
    });
    const daemon = (host, name, args, env) =>
      host.spawn(
        [
          join(SPARK_HOME, "bin/spark-class"),
          `org.apache.spark.deploy.${name}`,
          "--host",
          host.address,
          ...args,
        ],
        { env },
      );
    const started = daemon(driver, "master.Master", []);
    masterLog = started.output;
    for (const [index, host] of hosts.entries()) {
      const gpus = [{ id: { componentName: "spark.worker", resourceName: "gpu" }, addresses: gpusOf(index) }];
      const file = host.write("gpus.json", JSON.stringify(gpus));
      daemon(
        host,
        "worker.Worker",
        ["--cores", "1", "--memory", "1g", "--work-dir", `${network.disk}/work`, master],
        {
          SPARK_WORKER_OPTS: `-Dspark.worker.resource.gpu.amount=2 -Dspark.worker.resourcesFile=${file}`,
        },
      );
    }
    await started.saw("Registering worker", 2);
  });

  const count = (text) => masterLog.stderr.split(text).length - 1;
  afterEach(() => until(() => expect(count("Removing app ")).toBe(count("Registered app "))));

  const start = useProject(network, () => ({
    cluster: { kind: "spark", master, conf: { "spark.ui.enabled": false }, slotTimeoutMs: JOB_TIMEOUT_MS },
  }));
  testScenarios(network, start);

  test("gives each task a rank for each of its GPUs", async () => {
    const conf = {
      "spark.executor.resource.gpu.amount": 2,
      "spark.task.resource.gpu.amount": 2,
      "spark.task.cpus": 1,
    };
    const { error, report } = await start("describeRank", { cluster: { conf }, numProcesses: 3 }).outcome();
    expect(error).toBeUndefined();
    const order = report.find(({ rank }) => rank === 0).metrics.host === "host0" ? [0, 1] : [1, 0];
    const [first, second] = order.map((index) => `host${index}`);
    expect(placesIn(report)).toEqual([`0 ${first} 0`, `1 ${first} 1`, `2 ${second} 0`]);
    for (const { metrics } of report)
      expect(metrics.gpus.split(",").sort()).toEqual(gpusOf(Number(metrics.host.at(-1))));
  });

  test("keeps the token out of Spark's logs, and names a host whose executor is killed", async () => {
    fs.mkdirSync(driver.path("events"));
    const conf = {
      "spark.eventLog.enabled": true,
      "spark.eventLog.compress": false,
      "spark.eventLog.dir": `${network.disk}/events`,
    };
    const job = start("wait", { cluster: { conf } });
    await job.saw("] waiting", 2);
    const logs = [driver.path("events"), ...hosts.map((host) => host.path("work"))].flatMap(filesIn);
    expect(logs.join()).toContain("SparkListenerEnvironmentUpdate");
    expectTokenHidden(network, [logs, masterLog, job.output]);

    hosts[1].kill("CoarseGrainedExecutorBackend");
    expect((await job.outcome()).error).toMatchObject({
      reason: "host-lost",
      message: expect.stringMatching(/^The job lost the host host1: /),
    });
  });

  test("refuses too few slots, where Spark would go on trying", async () => {
    const cluster = { master: "local[1]", slotTimeoutMs: undefined };
    const { error } = await start("wait", { cluster }).outcome();
    expect(error.message).toMatch(/^Spark has room for 1 processes .* but numProcesses is 2\./);
  });

  test("refuses useGpu where tasks get no GPUs", async () => {
    const { error } = await start("wait", { useGpu: true }).outcome();
    expect(error.message).toMatch(/^useGpu is true, but spark.task.resource.gpu.amount is unset/);
  });

  test("refuses to send tensors in the clear under spark.ssl.enabled, unless told to", async () => {
    const env = { SPARK_CONF_DIR: join(network.disk, "conf") };
    driver.write("conf/spark-defaults.conf", "spark.ssl.enabled true\nspark.ui.enabled false\n");
    const run = (conf) => start("describeRank", { cluster: { master: "local[2]", conf } }, { env }).outcome();
    expect((await run({})).error.message).toMatch(/without encryption.*ignoreSsl/);
    expect(await run({ "pytorch.spark.distributor.ignoreSsl": true })).toMatchObject({
      error: undefined,
      notice: [expect.stringContaining("without encryption")],
    });
  });
});
