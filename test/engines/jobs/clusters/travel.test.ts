import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cli, packageRoot, until } from "../../../helpers/sandbox.js";
import { useNetwork } from "../../helpers/network.js";
import { python, requires } from "../../helpers/python.js";
import { useProject } from "../../helpers/scenarios.js";
import { hasMpiOverSsh, useSshd } from "./helpers/sshd.js";

/** Passes port 7001 on to 7000. It drops its connections at each line of its input, and ends with that. */
const RELAY = `const net = require("node:net");
  let sockets = [];
  net.createServer((near) => {
    const far = net.connect(7000, "127.0.0.1");
    near.pipe(far).pipe(near);
    for (const each of [near, far]) sockets.push(each.on("error", () => {}));
  }).listen(7001, () => console.log("listening"));
  process.stdin.on("data", () => {
    sockets.splice(0).forEach((each) => each.destroy());
    console.log("dropped");
  }).on("end", process.exit);`;

// All engines share this code, so the one that starts quickest with real separate hosts serves.
requires(hasMpiOverSsh, "Open MPI, sshd, Python with PyTorch, and root")("What travels to a cluster", () => {
  const network = useNetwork(2);
  const { driver, hosts } = network;
  useSshd(network);
  const start = useProject(network, () => ({ cluster: { kind: "mpi", hosts: ["host0", "host1"] } }));

  async function run(...args) {
    const command = [
      cli,
      "run",
      "--cluster=mpi",
      "--cluster-option=hosts=host0,host1",
      "--nnodes=2",
      ...args,
    ];
    const { code, stdout, stderr } = await driver.spawn([process.execPath, ...command], {
      cwd: join(network.disk, "project"),
      env: { PYTHON_EXEC: python },
    }).done;
    return { code, stderr, lines: stdout.trimEnd().split("\n").sort() };
  }

  function removeAfterTest(name, ...where) {
    onTestFinished(() => where.forEach((host) => fs.rmSync(host.path(name), { recursive: true })));
  }

  test("a TypeScript file takes along what it imports and no more, and its log files come back", async () => {
    driver.write("project/.env", "SECRET=1");
    driver.write("project/lib/greet.ts", "export const greet = (name: string) => `hello from ${name}`;");
    driver.write(
      "project/main.ts",
      `import { existsSync } from "node:fs";
       import { hostname } from "node:os";
       import { greet } from "./lib/greet.js";
       console.log(greet(hostname()), existsSync(".env"));`,
    );
    expect(await run("--log-dir=logs", "--tee=1", "main.ts")).toMatchObject({
      code: 0,
      lines: ["[default0]:hello from host0 false", "[default0]:hello from host1 false"],
    });
    const [folder] = fs.readdirSync(driver.path("project/logs"));
    const log = driver.path("project/logs", folder, "node_1/attempt_0/0/stdout.log");
    expect(fs.readFileSync(log, "utf8")).toBe("hello from host1 false\n");
  });

  test("a Python file finds the modules that `files` names, and its exit code comes back", async () => {
    driver.write("project/model/__init__.py", "CODE = 7");
    driver.write("project/main.py", "import os, sys, model\nsys.exit(model.CODE * int(os.environ['RANK']))");
    expect(await run("--files=model", "main.py")).toMatchObject({
      code: 7,
      stderr: expect.stringContaining("Rank 1 on host1 exited with code 7."),
    });
  });

  test("packages are the host's own, and one that is missing there is named", async () => {
    const install = (host) =>
      host.write("project/node_modules/helper/index.js", `module.exports = "${host.name}";`);
    [driver, hosts[0]].forEach(install);
    removeAfterTest("project", ...hosts);
    expect((await start("readPackage").outcome()).error.message).toMatch(
      /^Rank 1 on host1 .* the package "helper", which is not installed on this host/,
    );
    install(hosts[1]);
    expect(await start("readPackage").outcome()).toMatchObject({ error: undefined, value: "host0" });
  });

  test("a host without this package, or with another version, is named", async () => {
    const cluster = { packagePath: join(network.disk, "ours") };
    fs.symlinkSync(packageRoot, hosts[0].path("ours"));
    removeAfterTest("ours", ...hosts);
    expect((await start("wait", { cluster }).outcome()).error).toMatchObject({
      reason: "failed",
      message: expect.stringMatching(/^host1 has neither \S+ nor torch-distributor on its PATH/),
    });

    const manifest = JSON.parse(fs.readFileSync(join(packageRoot, "package.json"), "utf8"));
    hosts[1].write("ours/package.json", JSON.stringify({ ...manifest, version: "0.0.1" }));
    fs.cpSync(join(packageRoot, "dist"), hosts[1].path("ours/dist"), { recursive: true });
    fs.symlinkSync(join(packageRoot, "node_modules"), hosts[1].path("ours/node_modules"));
    expect((await start("wait", { cluster }).outcome()).error.message).toBe(
      `host1 has torch-distributor 0.0.1, but the driver has ${manifest.version}. Install the same version on both.`,
    );
  });

  test("with sharedFiles, ranks run in the driver's own folder", async () => {
    fs.writeFileSync(join(network.shared, "where.mjs"), "console.log(process.cwd());");
    const cluster = { sharedFiles: true };
    const { lines } = await start("where.mjs", { cluster, cwd: network.shared }).outcome();
    expect(lines).toEqual([0, 1].map((rank) => `[rank ${rank}] ${network.shared}`));
  });

  test("connections that drop are picked up, and no line is lost or repeated", async () => {
    const relay = driver.spawn([process.execPath, "--eval", RELAY]);
    onTestFinished(() => void relay.child.stdin.end());
    await relay.saw("listening");
    const STOP_FILE = join(network.shared, "stop");
    const job = start("count", {
      cluster: { driverAddress: "driver:7001", driverPort: 7000 },
      env: { STOP_FILE },
    });
    const linesOf = (rank) =>
      job.output.stdout.split("\n").filter((line) => line.startsWith(`[rank ${rank}]`));
    for (let drops = 1; drops <= 3; drops++) {
      const before = [0, 1].map((rank) => linesOf(rank).length);
      await until(() =>
        [0, 1].forEach((rank) => expect(linesOf(rank).length).toBeGreaterThan(before[rank] + 20)),
      );
      relay.child.stdin.write("\n");
      await relay.saw("dropped", drops);
    }
    fs.writeFileSync(STOP_FILE, "");
    const { error, restart, value } = await job.outcome();
    expect({ error, restart }).toEqual({ error: undefined, restart: [] });
    expect(linesOf(0)).toEqual(Array.from({ length: value }, (_, number) => `[rank 0] ${number}`));
  });

  test("a host that cannot reach the driver says what to set", async () => {
    const { error } = await start("wait", {
      cluster: { driverAddress: "driver:7002", driverPort: 0 },
    }).outcome();
    expect(error.message).toMatch(/^host\d cannot reach the driver at port 7002 of driver .*driverAddress/);
  });

  test("ranks use the one network that joins them, past loopback, the driver's and a bridge that each host has", async () => {
    for (const host of [driver, ...hosts])
      host.ip("link add docker0 up type bridge", "address add 10.77.2.1/24 dev docker0");
    for (const [host, peer] of [hosts, hosts.toReversed()]) host.ip(`route add prohibit ${peer.address}`);
    const { error } = await start("wait").outcome();
    expect(error.message).toMatch(
      /^No network joins the job's hosts to host0.*host1 cannot reach 10\.77\.0\.1 /,
    );

    network.connect(hosts[0], hosts[1], "fast");
    for (const [index, host] of hosts.entries())
      host.ip(`address add 10.77.1.${index + 1}/24 dev fast`, "link set fast up");
    expect((await start("train", { files: ["data"] }).outcome()).value).toMatchObject({ slope: "3.000" });
  });
});
