import { expect, test } from "vitest";
import { useNetwork } from "../../helpers/network.js";
import { requires } from "../../helpers/python.js";
import { useProject } from "../../helpers/scenarios.js";
import { expectTokenHidden, SUM_SCRIPT } from "./helpers/checks.js";
import { hasHorovod, HOROVOD, HOROVOD_SCRIPT, MPICH } from "./helpers/horovod.js";
import { hasMpiOverSsh, useSshd } from "./helpers/sshd.js";

requires(hasHorovod && hasMpiOverSsh, "Horovod, sshd and root")(
  "Horovod, and the MPICH that it brings",
  () => {
    const network = useNetwork(2);
    useSshd(network);
    const start = useProject(network, () => HOROVOD);

    test("completes an all-reduce in local mode, on new MPI processes after a failure", async () => {
      const { error, restart, lines } = await start(HOROVOD_SCRIPT, {
        maxRestarts: 1,
        env: { FAIL_ONCE: "1" },
      }).outcome();
      expect(error).toBeUndefined();
      expect(restart).toEqual([expect.stringMatching(/^Rank 1 .*exited with code 3/)]);
      expect(lines).toEqual([0, 1].map((rank) => `[rank ${rank}] sum 3 on a node of 2`));
    });

    test("completes an all-reduce on two hosts", async () => {
      const cluster = { kind: "mpi", hosts: ["host0", "host1"] };
      const { error, lines } = await start(HOROVOD_SCRIPT, {
        cluster,
        numProcesses: 3,
        processesPerNode: 2,
      }).outcome();
      expect(error).toBeUndefined();
      expect(lines).toEqual([2, 2, 1].map((size, rank) => `[rank ${rank}] sum 6 on a node of ${size}`));
    });

    test("takes the slots of a hostfile", async () => {
      const cluster = { kind: "mpi", hostfile: network.driver.write("hostfile", "host0:1\nhost1:2\n") };
      const { lines } = await start(HOROVOD_SCRIPT, { cluster, numProcesses: 3 }).outcome();
      expect(lines).toEqual([1, 2, 2].map((size, rank) => `[rank ${rank}] sum 6 on a node of ${size}`));
    });

    test("MPICH also starts other frameworks, with the token on no command line", async () => {
      const cluster = { kind: "mpi", hosts: ["host0", "host1"], program: MPICH };
      const job = start("wait", { cluster, framework: "pytorch" });
      await job.saw("] waiting", 2);
      expectTokenHidden(network, job.output);
      job.cancel();
      expect((await job.outcome()).error.reason).toBe("aborted");
    });

    test("a script under MPICH's plain mpirun joins a group", async () => {
      const env = { MASTER_ADDR: "host0", MASTER_PORT: "29500" };
      const { done } = network.driver.spawn(
        [MPICH, "-np", "2", "-hosts", "host0,host1", process.execPath, SUM_SCRIPT],
        { env },
      );
      expect(await done).toMatchObject({ code: 0, stdout: "sum 3\n".repeat(2) });
    });
  },
);
