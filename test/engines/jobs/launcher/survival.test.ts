import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { cli } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";
import { useProject } from "../../helpers/scenarios.js";
import { hasMpiOverSsh, useSshd } from "../clusters/helpers/sshd.js";

const TRAINING = join(import.meta.dirname, "scripts/elastic_dcp.py");

function startNode(host, stopFile, ...flags) {
  const command = [process.execPath, cli, "run", "--rdzv-backend=c10d", "--rdzv-endpoint=host0", ...flags];
  return host.spawn([...command, TRAINING, stopFile], { env: { PYTHON_EXEC: python } });
}

requires(hasPython && canMakeHosts, "Python with PyTorch, and root")("hosts with no shared disk", () => {
  const network = useNetwork(4);
  const { hosts } = network;

  test(
    "a 2:3 job loses a node and gains one, and trains every step through torch.distributed.checkpoint",
    { timeout: 300_000 },
    async () => {
      const stop = join(network.shared, "stop");
      const start = (index) => startNode(hosts[index], stop, "--nnodes=2:3", "--storage-path=kept");
      const [first, second] = [0, 1, 2].map(start);
      await first.saw("3 ranks, new");
      await hosts[2].shutDown();
      await first.saw("2 ranks, resumed");
      const late = start(3);
      await first.saw("3 ranks, resumed");
      writeFileSync(stop, "");
      for (const { done } of [first, second, late]) expect((await done).code, (await done).stderr).toBe(0);
      expect(first.output.stdout.match(/restart \d/g)).toEqual(["restart 0", "restart 0", "restart 0"]);
    },
  );
});

requires(hasMpiOverSsh, "Open MPI, sshd, Python with PyTorch, and root")("a network that is cut", () => {
  const network = useNetwork(2);
  const { hosts } = network;
  useSshd(network);
  const start = useProject(network, () => ({ cluster: { kind: "mpi", hosts: ["host0", "host1"] } }));

  test(
    "for 60 s restarts neither an engine's job nor one whose nodes were started by hand",
    { timeout: 300_000 },
    async () => {
      const STOP_FILE = join(network.shared, "stop");
      const submitted = start("reduceUntilStopped", { env: { STOP_FILE } });
      const nodes = hosts.map((host) => startNode(host, STOP_FILE, "--nnodes=2"));
      await Promise.all([submitted.saw("] waiting", 2), nodes[0].saw("2 ranks, new")]);
      hosts[1].plug("down");
      await sleep(60_000);
      hosts[1].plug("up");
      writeFileSync(STOP_FILE, "");
      expect(await submitted.outcome()).toMatchObject({
        value: 2,
        restart: [],
        notice: ["Nothing is coming from host1. It has 120 s to come back.", "host1 is back."],
      });
      for (const { done } of nodes)
        expect(await done).toMatchObject({ code: 0, stderr: expect.stringContaining(") is back.") });
    },
  );
});
