import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ResultGrid } from "torch-distributor/tune";
import { hasMpiOverSsh, useSshd } from "../jobs/clusters/helpers/sshd.js";
import { useNetwork } from "../helpers/network.js";
import { requires } from "../helpers/python.js";
import { JOB_TIMEOUT_MS, useProject } from "../helpers/scenarios.js";

requires(hasMpiOverSsh, "Open MPI, sshd, Python and root")(
  "a sweep on two hosts that share no disk with the driver",
  () => {
    const network = useNetwork(2);
    useSshd(network);
    useProject(network, () => ({}));

    test(
      "is stored at the driver, resumes a failed trial and stops a weak one",
      { timeout: JOB_TIMEOUT_MS },
      async () => {
        const options = { numProcesses: 2, cluster: { kind: "mpi", hosts: ["host0", "host1"] } };
        const argv = [process.execPath, "sweep.js", JSON.stringify(options)];
        const { code, stderr } = await network.driver.spawn(argv, { cwd: join(network.disk, "project") })
          .done;
        expect(code, stderr).toBe(0);

        const grid = await ResultGrid.load(network.driver.path("project/runs/sweep"));
        const reports = (...steps) =>
          steps.map((step) => ({ step, training_iteration: step, worldSize: 2, host: "host0" }));
        expect([...grid]).toMatchObject([
          { status: "TERMINATED", history: reports(1, 2, 3) },
          { status: "TERMINATED", history: reports(1) },
        ]);
        expect(grid[0].bestCheckpoints.map(([path]) => readFileSync(join(path, "step"), "utf8"))).toEqual([
          "3",
        ]);
        expect(readFileSync(join(grid[0].path, "error.txt"), "utf8")).toContain("flaky");
      },
    );
  },
);
