import { beforeEach, expect, test } from "vitest";
import { cli } from "../../../helpers/sandbox.js";
import { canServe, useServer } from "../../remote/helpers/server.js";
import { useNetwork } from "../../helpers/network.js";
import { hasPython, python, requires } from "../../helpers/python.js";
import { useProject } from "../../helpers/scenarios.js";

requires(canServe && hasPython, "openssl, Python with PyTorch, and root")("a remote cluster over TLS", () => {
  const network = useNetwork(1);
  const { driver } = network;
  // Hooks run in reverse, so the server stops before the project checks that nothing is left.
  const start = useProject(network, () => ({ cluster: { kind: "remote", ...server.access() } }));
  const server = useServer(network);
  beforeEach(() => server.start());

  test("trains a callable with DDP, and brings back its value and checkpoint", async () => {
    const { error, value } = await start("train", { files: ["data"], storagePath: "kept" }).outcome();
    expect(error).toBeUndefined();
    expect(value).toMatchObject({ slope: "3.000", backend: "shm" });
    expect(value.places).toMatchObject([0, 1].map((localRank) => ({ localRank, host: "host0" })));
    expect(driver.run("cat", "project/kept/checkpoint_000000/state")).toBe("3.000");
    expect(server.jobLeftovers()).toEqual([]);
  });

  test("names a failing rank, with its error, and stops the other", async () => {
    const { error } = await start("fail").outcome();
    expect(error).toMatchObject({
      reason: "failed",
      rank: 1,
      message: expect.stringMatching(/not a number/),
    });
  });

  test("run --cluster remote trains a Python file", async () => {
    const options = ["address=host0", "tokenFile=token", "ca=cert.pem"].map(
      (each) => `--cluster-option=${each}`,
    );
    const args = ["run", "--cluster", "remote", ...options, "--nproc-per-node", "2", "project/ddp.py", "50"];
    const { code, stdout, stderr } = await driver.spawn([process.execPath, cli, ...args], {
      env: { PYTHON_EXEC: python },
    }).done;
    expect(code, stderr).toBe(0);
    expect(stdout.trim().split("\n").sort()).toEqual(["[rank 0] slope 3.000", "[rank 1] slope 3.000"]);
  });
});
