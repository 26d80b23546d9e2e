import { execFileSync, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cli, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const sandbox = useSandbox();
const canMakeHosts = spawnSync("unshare", ["--net", "ip", "link"]).status === 0;
const hosts = [0, 1].map((index) => ({
  namespace: `launch-${process.pid}-${index}`,
  name: `host${index}`,
  address: `10.77.3.${index + 1}`,
}));
const ip = (command) => execFileSync("ip", command.split(" "));

/** Runs our command on a host whose own name resolves to 127.0.1.1, as Debian sets it up. */
function runOn(host, args) {
  const names = hosts.map((each) => `${each === host ? "127.0.1.1" : each.address} ${each.name}`);
  const hostsFile = sandbox.write(`${host.name}/hosts`, ["127.0.0.1 localhost", ...names, ""].join("\n"));
  const setUp = 'hostname "$0" && mount --bind "$1" /etc/hosts && shift && exec "$@"';
  const enter = [
    `--net=/run/netns/${host.namespace}`,
    "unshare",
    "--uts",
    "--mount",
    "sh",
    "-c",
    setUp,
    host.name,
    hostsFile,
  ];
  const options = { cwd: sandbox.path(host.name), env: { PYTHON_EXEC: python } };
  return sandbox.spawn("nsenter", [...enter, process.execPath, cli, "run", "--nnodes=2", ...args], options);
}

const outcomes = (nodes) => Promise.all(nodes.map(({ done }) => done));

requires(hasPython && canMakeHosts, "Python with PyTorch, and root for network namespaces")(
  "two hosts",
  () => {
    beforeAll(() => {
      for (const { namespace } of hosts) ip(`netns add ${namespace}`);
      ip(`link add wire netns ${hosts[0].namespace} type veth peer name wire netns ${hosts[1].namespace}`);
      for (const { namespace, address } of hosts) {
        for (const command of [`addr add ${address}/24 dev wire`, "link set wire up", "link set lo up"]) {
          ip(`-n ${namespace} ${command}`);
        }
      }
    });

    afterAll(() => {
      for (const { namespace } of hosts) spawnSync("ip", ["netns", "del", namespace]);
    });

    test("train a Python script, given only the master's address", async () => {
      const ddp = fileURLToPath(new URL("scripts/ddp.py", import.meta.url));
      const nodes = hosts.map((host, rank) =>
        runOn(host, [`--node-rank=${rank}`, `--master-addr=${hosts[0].address}`, ddp, "50"]),
      );
      expect(await outcomes(nodes)).toMatchObject(
        [0, 1].map((rank) => ({ code: 0, stdout: `[rank ${rank}] slope 3.000\n` })),
      );
    });

    test("all-reduce in Node, and restart together, given only the endpoint's name", async () => {
      const file = sandbox.write(
        "sum.js",
        `import { getContext } from "torch-distributor";
       import { initProcessGroup } from "torch-distributor/distributed";
       const group = await initProcessGroup();
       const sum = Int32Array.of(group.rank + 1);
       await group.allReduce(sum);
       if (getContext().restartCount === 0 && group.rank === 1) throw new Error("once");
       await group.barrier();
       console.log(group.backend, sum[0]);
       await group.destroy();`,
      );
      const args = ["--rdzv-backend=c10d", "--rdzv-endpoint=host0", "--max-restarts=1", file];
      for (const [rank, outcome] of (await outcomes(hosts.map((host) => runOn(host, args)))).entries()) {
        expect(outcome).toMatchObject({ code: 0, stdout: `[rank ${rank}] gloo 3\n` });
        expect(outcome.stderr).toContain("restart 1 of 1. Rank 1 on host1 (node 1) failed with Error: once");
      }
    });

    test("a local job of Node ranks needs no name to resolve, and no interface but loopback", async () => {
      const setUp = 'hostname nowhere && mount --bind /dev/null /etc/hosts && ip link set lo up && exec "$@"';
      const source = `
      import { initProcessGroup } from "torch-distributor/distributed";
      await (await initProcessGroup({ backend: "gloo" })).barrier();`;
      const command = [process.execPath, cli, "run", "--nproc-per-node=2", sandbox.write("meet.js", source)];
      const { done } = sandbox.spawn("unshare", [
        "--net",
        "--uts",
        "--mount",
        "sh",
        "-c",
        setUp,
        "sh",
        ...command,
      ]);
      expect(await done).toMatchObject({ code: 0 });
    });

    test("each stop, and name the other, when the cable is pulled", async () => {
      const args = [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=host0",
        "--rdzv-conf=keep_alive_interval=1,keep_alive_max_attempt=3",
        "--no-python",
        "sh",
        "-c",
        "echo up; sleep 1000",
      ];
      const nodes = hosts.map((host) => runOn(host, args));
      await Promise.all(nodes.map(({ saw }) => saw("] up")));
      ip(`-n ${hosts[1].namespace} link set wire down`);
      const ended = await outcomes(nodes);
      ip(`-n ${hosts[1].namespace} link set wire up`);
      expect(ended).toMatchObject(
        ["host1", "host0"].map((other) => ({
          code: 1,
          stderr: expect.stringContaining(
            `lost the host ${other} (node ${other.at(-1)}): nothing came from it for 3 s`,
          ),
        })),
      );
    });
  },
);
