import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { requires } from "../helpers/python.js";

const canIsolate = spawnSync("unshare", ["--net", "--mount", "ip", "link"]).status === 0;

// The name server is a stand-in that counts questions and answers none.
const driver = `
  import { createSocket } from "node:dgram";
  import { lookupService } from "node:dns/promises";
  import { TorchDistributor } from "torch-distributor";
  let questions = 0;
  const server = createSocket("udp4").on("message", () => questions++).bind(53, "127.0.0.1");
  await new TorchDistributor({ numProcesses: 2 }).run(async () => {
    const { initProcessGroup } = await import("torch-distributor/distributed");
    await (await initProcessGroup({ backend: "gloo" })).barrier();
  });
  const fromJob = questions;
  await lookupService("127.0.0.77", 80).catch(() => {});
  console.log(JSON.stringify({ fromJob, serverWasReachable: questions > fromJob }));
  server.close();`;

requires(canIsolate, "root and iproute2")("a local job of Node ranks", () => {
  test("asks no name server, and warns of nothing", () => {
    const folder = temporaryFolder();
    const config = join(folder, "resolv.conf");
    writeFileSync(config, "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n");
    const isolated = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"';
    const node = [process.execPath, "--input-type=module", "-e", driver];

    const { stdout, stderr } = spawnSync(
      "unshare",
      ["--net", "--mount", "sh", "-c", isolated, config, ...node],
      { encoding: "utf8" },
    );

    expect(stderr).toBe("");
    expect(JSON.parse(stdout)).toEqual({ fromJob: 0, serverWasReachable: true });
  });
});
