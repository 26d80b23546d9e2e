import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fastPythonVariables } from "#lib/addon/python-environment.js";
import { TorchDistributor } from "torch-distributor";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../helpers/folders.js";
import { cli } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const script = (name: string) => join(import.meta.dirname, name);
const env = { GLOO_SOCKET_IFNAME: "lo", OMP_NUM_THREADS: "1", PYTHONWARNINGS: "ignore" };

/** Sums of three float64 gradients differ in their last bits with the order of the ranks. */
const nearly = (value: unknown): unknown =>
  Array.isArray(value) ? value.map(nearly) : typeof value === "number" ? expect.closeTo(value, 9) : value;

requires(hasPython, "PyTorch")("fastPython", () => {
  test("an unchanged script gets Gloo's results, and uses Gloo only for what shared memory lacks", async () => {
    const run = async (fastPython: boolean) => {
      const folder = join(temporaryFolder(), "results");
      mkdirSync(folder);
      const distributor = new TorchDistributor({
        numProcesses: 3,
        pythonPath: python,
        useGpu: false,
        env,
        fastPython,
      });
      await distributor.run(script("calls.py"), folder);
      return [0, 1, 2].map((rank) => JSON.parse(readFileSync(join(folder, `${rank}.json`), "utf8")));
    };
    const [gloo, fast] = await Promise.all([run(false), run(true)]);
    // Where we have a faster kernel, its last bits tell it from PyTorch's.
    torch.setNumThreads(1);
    torch.manualSeed(0);
    const product = torch
      .randn([96, 700])
      .matmul(torch.randn([700, 16]))
      .select(0, 0)
      .toArray();
    for (const [rank, { results, usedGloo }] of gloo.entries()) {
      const { ddp, fsdp2, ...exact } = results;
      expect(fast[rank].results).toEqual({ ...exact, ddp: nearly(ddp), fsdp2: nearly(fsdp2), product });
      expect(usedGloo).toEqual(
        expect.arrayContaining(["all_reduce", "point_to_point", "ddp", "fsdp2", "made_again"]),
      );
      expect(fast[rank].usedGloo).toEqual(["sparse", "monitored_barrier"]);
    }
  });

  test("mistakes, late ranks and a dead one with a live child each get an error that names the rank", async () => {
    const store = join(temporaryFolder(), "store");
    // With no launcher, which would stop rank 0 when rank 1 dies.
    const [first, second] = ["0", "1"].map((rank) =>
      spawn(python, [script("faults.py"), store, rank], {
        env: { ...process.env, ...env, ...fastPythonVariables(process.env) },
        stdio: ["pipe", "pipe", "inherit"],
      }),
    );
    // Node would close this input when rank 1 exits, and so end its child too soon.
    const childsInput = second!.stdin;
    Object.assign(second!, { stdin: null });
    const [output, [code]] = await Promise.all([text(first!.stdout), once(first!, "exit")]);
    childsInput.end();
    expect(
      Object.fromEntries(
        output
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)),
      ),
    ).toEqual({
      backends: ["shm", "shm"],
      lengths: expect.stringContaining(
        "rank 0 called allReduce (sum) of 4 float32; rank 1 called allReduce (sum) of 5",
      ),
      kinds: expect.stringContaining("rank 0 called barrier; rank 1 called broadcast"),
      message: expect.stringContaining("rank 1 called send of 3 float32"),
      afterwards: 2,
      order: [1, 2],
      "late collective": expect.stringContaining("Timed out after 200 ms waiting for rank 1 in allReduce"),
      "late message": "Timed out after 200 ms waiting for rank 1 in recv.",
      child: expect.stringContaining("cannot use its parent's process group"),
      dead: "Cannot finish barrier: rank 1 exited or was killed.",
    });
    expect(code).toBe(0);
  });
});

requires(hasPython && canMakeHosts, "PyTorch, and root for network namespaces")(
  "fastPython on two hosts",
  () => {
    const { hosts } = useNetwork(2);

    test("groups inside a host get shared memory, and the others Gloo", async () => {
      const flags = [
        "--fast-python",
        "--nnodes=2",
        "--nproc-per-node=2",
        `--master-addr=${hosts[0]!.address}`,
      ];
      const [first, second] = await Promise.all(
        hosts.map(
          (host, rank) =>
            host.spawn([process.execPath, cli, "run", ...flags, `--node-rank=${rank}`, script("hosts.py")], {
              env: { PYTHON_EXEC: python },
            }).done,
        ),
      );
      expect([first.code, second.code], first.stderr + second.stderr).toEqual([0, 0]);
      expect(JSON.parse(first.stdout.replace("[rank 0] ", ""))).toEqual({
        world: ["gloo", 4],
        host: ["shm", 2],
        across: ["gloo", 2],
        named: expect.stringMatching(/needs all ranks on one host, but on rank [23], .* Use "gloo"/),
        afterwards: ["gloo", 4],
      });
    });
  },
);
