import { cpus } from "node:os";
import { expect, test } from "vitest";
import { cli, useSandbox } from "../../../helpers/sandbox.js";
import { canMakeHosts } from "../../helpers/network.js";
import { requires } from "../../helpers/python.js";

const sandbox = useSandbox();

// Plain files in a mount namespace stand in for the cgroup of a container with a limit of half a core.
requires(canMakeHosts && cpus().length > 1, "root and two cores")("under a CPU quota", () => {
  test.each([
    [2, "echo 50000 100000 > cpu.max"],
    [1, "mkdir cpu; echo 50000 > cpu/cpu.cfs_quota_us; echo 100000 > cpu/cpu.cfs_period_us"],
  ])("of cgroups version %i, a lone rank gets no more threads than that allows", async (_, limit) => {
    const script = `mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; ${limit}); exec "$@"`;
    const run = [process.execPath, cli, "run", "--no-python", "printenv", "OMP_NUM_THREADS"];
    const env = { OMP_NUM_THREADS: undefined };
    const { stdout, stderr } = await sandbox.spawn(
      "unshare",
      ["--mount", "sh", "-ec", script, "sh", ...run],
      { env },
    ).done;
    expect(stdout, stderr).toMatch(/^(\[rank 0\] )?1\n$/);
  });
});
