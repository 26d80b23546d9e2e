import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { packageRoot } from "../../../helpers/sandbox.js";
import { useNetwork } from "../../helpers/network.js";
import { requires } from "../../helpers/python.js";
import { hasMpiOverSsh, useSshd } from "../clusters/helpers/sshd.js";

const weed = process.env.TORCH_DISTRIBUTOR_TEST_WEED;
const THREE_PARTS = 17 * 2 ** 20;
const NAMES = ["empty", "shards", "shards/0 ü+%.bin", "shards/1 ü+%.bin", "step"];

requires(Boolean(weed) && hasMpiOverSsh, "SeaweedFS, Open MPI, sshd and root")("checkpoints in S3", () => {
  const network = useNetwork(2);
  const { driver } = network;
  useSshd(network);
  const aws = {
    AWS_ENDPOINT_URL: `http://${driver.address}:8333`,
    AWS_ACCESS_KEY_ID: "key",
    AWS_SECRET_ACCESS_KEY: "secret",
    AWS_EC2_METADATA_DISABLED: "true",
  };

  function start(name, ...args) {
    const argv = [process.execPath, "jobs.js", name, ...args.map((each) => JSON.stringify(each))];
    return driver.spawn(argv, { cwd: join(network.disk, "project"), env: aws });
  }
  async function run(...job) {
    const { code, stdout, stderr } = await start(...job).done;
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout.trimEnd().split("\n").at(-1));
  }

  beforeAll(async () => {
    fs.cpSync(join(import.meta.dirname, "project"), driver.path("project"), { recursive: true });
    driver.write("project/package.json", '{ "type": "module" }');
    fs.mkdirSync(driver.path("project/node_modules"));
    fs.symlinkSync(packageRoot, driver.path("project/node_modules/torch-distributor"));
    fs.symlinkSync(join(packageRoot, "node_modules/@aws-sdk"), driver.path("project/node_modules/@aws-sdk"));
    const user = {
      name: "test",
      credentials: [{ accessKey: "key", secretKey: "secret" }],
      actions: ["Admin"],
    };
    const config = driver.write("weed/users.json", JSON.stringify({ identities: [user] }));
    const flags = [
      `-ip=${driver.address}`,
      "-dir=weed",
      "-master.telemetry=false",
      "-master.volumeSizeLimitMB=1024",
    ];
    await driver
      .spawn([weed, "server", ...flags, "-volume.max=20", "-s3", `-s3.config=${config}`])
      .saw("S3 API Server");
    expect(await run("makeBucket")).toBeNull();
  });

  test("a job resumes from its shards, keeps what checkpointConfig says, and refuses a clash", async () => {
    const options = { storagePath: "s3://runs/a job/", checkpointConfig: { numToKeep: 1 } };
    expect(await run("steps", options, 2, THREE_PARTS)).toEqual({ first: 0 });
    expect(await run("clash", options)).toEqual([
      expect.stringContaining('different contents for "weights"'),
      NAMES,
    ]);
    expect(await run("steps", options, 1, THREE_PARTS)).toEqual({ first: 2, names: NAMES });
    const files = [".torch-distributor-begun", ".torch-distributor-committed.json", ...NAMES.slice(2)];
    expect(await run("objects", "a job/")).toEqual([
      ".checkpoints.json",
      ...files.map((name) => `checkpoint_000003/${name}`),
    ]);
    await network.untilClean();
  });

  test("more files than one listing or one deletion takes", async () => {
    expect(
      await run("manyFiles", { storagePath: "s3://runs/many", checkpointConfig: { numToKeep: 1 } }),
    ).toBe(1100);
    expect(await run("objects", "many/checkpoint_000000")).toEqual([]);
  });

  test.each([
    ["with the keys upload by themselves", aws],
    [
      "without them go through the driver",
      { AWS_EC2_METADATA_DISABLED: "true", AWS_ENDPOINT_URL: aws.AWS_ENDPOINT_URL },
    ],
  ])("hosts %s", async (name, env) => {
    const options = {
      storagePath: `s3://runs/${name}`,
      cluster: { kind: "mpi", hosts: ["host0", "host1"] },
      env,
    };
    await run("steps", options, 1, THREE_PARTS);
    expect(await run("steps", options, 1, THREE_PARTS)).toEqual({ first: 1, names: NAMES });
    await network.untilClean();
  });

  test("a sweep runs there, is restored, and is loaded", async () => {
    const at = (name) =>
      expect.stringMatching(new RegExp(`^s3://runs/sweeps/sweep/[^/]+/checkpoint_00000${name}$`));
    expect(await run("sweep", "s3://runs/sweeps")).toEqual({
      canRestore: [false, true],
      first: [
        ["TERMINATED", "0,1,2", at(2)],
        ["ERROR", "0", at(0)],
      ],
      loaded: [
        ["TERMINATED", "0,1,2", at(2)],
        ["TERMINATED", "0,1,2", at(2)],
      ],
      best: at(1),
    });
    await network.untilClean();
  });

  test("a bucket that does not exist, and a second job, are refused before any rank starts", async () => {
    expect((await run("steps", { storagePath: "s3://absent" }, 1, 1)).error).toMatch(
      /s3:\/\/absent cannot be used: .*bucket/i,
    );
    const first = start("steps", { storagePath: "s3://runs/taken" }, 1e9, 1);
    await first.saw("saving");
    expect((await run("steps", { storagePath: "s3://runs/taken" }, 1, 1)).error).toContain(
      "Another job is writing to s3://runs/taken",
    );
    driver.kill("jobs.js steps");
    await network.untilClean();
  });

  test.each(["s3://runs/killed", "killed"])(
    "a kill at any moment of a commit to %s leaves a whole checkpoint",
    async (storagePath) => {
      const options = { storagePath, checkpointConfig: { numToKeep: 1 } };
      const bytes = 9 * 2 ** 20;
      for (let kills = 0; kills < 8; kills++) {
        const job = start("steps", options, 1e9, bytes);
        await job.saw("[rank 0] saving", 2);
        await sleep(kills ** 2 * 7);
        driver.kill("agent/main.js");
        expect((await job.done).stdout).toContain("lost the host");
      }
      const { first, error } = await run("steps", options, 1, bytes);
      expect(error).toBeUndefined();
      expect(first).toBeGreaterThanOrEqual(8);
      await network.untilClean();
    },
  );
});
