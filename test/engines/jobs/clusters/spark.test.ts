import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { packageRoot, until } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, requires } from "../../helpers/python.js";
import { JOB_TIMEOUT_MS, testScenarios, useProject } from "../../helpers/scenarios.js";
import { expectTokenHidden, placesIn } from "./helpers/checks.js";
import { hasSpark, SPARK_HOME, sparkEnvironment, sparkPython } from "./helpers/spark.js";

vi.setConfig({ testTimeout: JOB_TIMEOUT_MS, hookTimeout: JOB_TIMEOUT_MS });

const available = hasPython && canMakeHosts && hasSpark;
const READ_SHARE = fileURLToPath(new URL("helpers/read_share.py", import.meta.url));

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
    Object.assign(network.env, sparkEnvironment(network));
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

  test("gives each task a rank for each of its GPUs, and each rank an even share of a query's rows", async () => {
    const conf = {
      "spark.executor.resource.gpu.amount": 2,
      "spark.task.resource.gpu.amount": 2,
      "spark.task.cpus": 1,
      "spark.sql.execution.arrow.maxRecordsPerBatch": 100,
    };
    // Its partitions have 250, 250, 0, 0, 1, 250 and 250 rows.
    const sql = `SELECT id, concat('é "', id) AS \`a.b\`, array(id / 2) AS rank
      FROM range(0, 1750, 1, 7) WHERE id < 500 OR id >= 1249`;
    const options = { cluster: { conf, dataFrame: { sql } }, numProcesses: 3, pythonPath: sparkPython };
    const { error, report } = await start(READ_SHARE, options).outcome();
    expect(error).toBeUndefined();
    const order = report.find(({ rank }) => rank === 0).metrics.host === "host0" ? [0, 1] : [1, 0];
    const [first, second] = order.map((index) => `host${index}`);
    expect(placesIn(report)).toEqual([`0 ${first} 0`, `1 ${first} 1`, `2 ${second} 0`]);
    for (const { metrics } of report)
      expect(metrics.gpus.split(",").sort()).toEqual(gpusOf(Number(metrics.host.at(-1))));

    const ids = Array.from({ length: 1750 }, (_, id) => id).filter((id) => id < 500 || id >= 1249);
    for (const { rank, metrics } of report) {
      const own = ids.filter((_, row) => row % 3 === rank);
      expect(metrics.rows).toEqual(own.map((id) => ({ id, "a.b": `é "${id}`, rank: [id / 2] })));
      expect(metrics).toMatchObject({ largestBatch: rank === 2 ? 100 : 50, seesOthersFiles: false });
    }
    const files = hosts.flatMap((host) => fs.readdirSync(host.path(), { recursive: true }));
    expect(files.filter((name) => name.endsWith(".arrow"))).toEqual([]);
  });

  test("the example trains from a Parquet table on two executors", async () => {
    const [example, table] = [join(packageRoot, "examples/spark-table"), join(network.shared, "table")];
    driver.run(sparkPython, join(example, "make_table.py"), table);
    const argv = [join(packageRoot, "node_modules/.bin/tsx"), "main.ts", table, master];
    const { code, stdout, stderr } = await driver.spawn(argv, { cwd: example }).done;
    expect(code, stderr).toBe(0);
    const shares = [...stdout.matchAll(/(\d+) rows on (\w+)/g)].map(([, rows, host]) => `${host} ${rows}`);
    expect(shares.sort()).toEqual(["host0 10000", "host1 10000"]);
    expect(Number(/Accuracy: ([\d.]+)%/.exec(stdout)[1])).toBeGreaterThan(95);
  });

  test("says why a query cannot run, without Spark's stack", async () => {
    const cluster = { master: "local[2]", dataFrame: { sql: "SELECT absent FROM range(9)" } };
    const { error } = await start("wait", { cluster }).outcome();
    expect(error.message).toMatch(/^Spark cannot deliver the dataFrame\. .*`absent` cannot be resolved.*$/);
  });

  test("warns of tasks that share a GPU, and says why Spark refuses a setting", async () => {
    const cluster = { master: "local[2]", conf: { "spark.task.resource.gpu.amount": 0.5 } };
    const { error, notice } = await start("wait", { cluster }).outcome();
    expect(notice).toEqual([expect.stringContaining("is 0.5, so two ranks may get the same GPU")]);
    expect(error.message).toMatch(/^Spark cannot start the application\. .*executor resource.*gpu.*$/);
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

  test.each([
    ["application", () => `8080/app/kill/?terminate=true&id=${masterLog.stderr.match(/app-[\d-]+/g).at(-1)}`],
    ["job", () => "4040/jobs/job/kill/?id=0"],
  ])("does not restart a job whose %s a person kills in the web UI", async (_, address) => {
    const job = start("wait", { maxRestarts: 3, cluster: { conf: {} } });
    await job.saw("] waiting", 2);
    const post =
      'fetch(process.argv[1], { method: "POST", redirect: "manual" }).then(({ status }) => console.log(status))';
    expect(driver.run(process.execPath, "--eval", post, `http://${driver.address}:${address()}`)).toContain(
      "302",
    );
    await Promise.race([job.done, job.saw("restart 1").catch(() => {})]);
    job.cancel();
    expect(await job.outcome()).toMatchObject({
      restart: [],
      error: { reason: "aborted", message: "The job was killed in Spark." },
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
