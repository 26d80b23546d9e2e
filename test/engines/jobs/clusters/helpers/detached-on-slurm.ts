import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, packageRoot, until } from "../../../../helpers/sandbox.js";

const TRAIN = `import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { getCheckpoint, getContext, report } from "torch-distributor";
export default async function train() {
  const { rank } = getContext();
  const checkpoint = getCheckpoint();
  console.log(checkpoint ? "resumed" : "began");
  if (checkpoint) return readFileSync(checkpoint + "/state", "utf8");
  setInterval(() => {}, 1000);
  await new Promise((resolve) => process.on("SIGTERM", resolve));
  if (rank !== 0) return;
  const folder = mkdtempSync("saved-");
  writeFileSync(folder + "/state", "saved on SIGTERM");
  await report({}, { checkpoint: folder });
  rmSync(folder, { recursive: true });
}
`;
const SUBMIT = `import { TorchDistributor } from "torch-distributor";
const cluster = { kind: "slurm", partition: "requeued" };
console.log(await new TorchDistributor({ numProcesses: 2, cluster }).submit({ module: "train.js" }));
`;
const ATTACH = `import { Job } from "torch-distributor";
console.log(await (await Job.attach(process.argv[2])).result);
`;

/** Needs the partitions "requeued" and "urgent", of which the second preempts the first. */
export function testDetachedJobs(network) {
  const { driver } = network;

  function start(...argv) {
    const cwd = join(network.shared, "detached");
    if (!existsSync(cwd)) {
      mkdirSync(join(cwd, "node_modules"), { recursive: true });
      symlinkSync(packageRoot, join(cwd, "node_modules/torch-distributor"));
      const files = {
        "package.json": '{ "type": "module" }',
        "train.js": TRAIN,
        "submit.js": SUBMIT,
        "attach.js": ATTACH,
      };
      for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
    }
    return driver.spawn([process.execPath, ...argv], { cwd, env: { XDG_STATE_HOME: join(cwd, "state") } });
  }
  async function output(...argv) {
    const { code, stdout, stderr } = await start(...argv).done;
    expect(code, stderr).toBe(0);
    return stdout.trim();
  }
  const listed = async (id) => JSON.parse(await output(cli, "jobs", "--json")).find((job) => job.id === id);

  test("a detached job leaves nothing on the login node, and is requeued from its checkpoint", async () => {
    const id = await output("submit.js");
    expect(driver.leftovers()).toEqual([]);
    const following = start(cli, "logs", "--follow", id);
    await following.saw("began", 2);
    expect(await output(cli, "status", id)).toMatch(
      /: running\nRank 0 on n\d, pid \d+.*\nRank 1 on n\d, pid/,
    );

    await driver.spawn(["srun", "--partition=urgent", "--nodes=2", "true"]).done;
    const { state, slurmJob } = await listed(id);
    expect(state).toBe("waiting");
    // Slurm holds a requeued job back for two minutes.
    await until(() => driver.run("scontrol", "update", `JobId=${slurmJob}`, "StartTime=now"));
    expect(await output("attach.js", id)).toBe("saved on SIGTERM");
    const { code, stdout } = await following.done;
    expect([code, stdout.trim().split("\n").sort()]).toEqual([
      0,
      ["[rank 0] began", "[rank 0] resumed", "[rank 1] began", "[rank 1] resumed"],
    ]);
  });

  test("run --detach is refused as sbatch refuses it, and a queued job can be cancelled", async () => {
    const detach = (option) => [
      cli,
      "run",
      "--detach",
      "--cluster=slurm",
      `--cluster-option=${option}`,
      "train.js",
    ];
    expect(await start(...detach("partition=none")).done).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(/invalid partition/i),
    });
    const held = await output(...detach("args=--hold"));
    expect(await listed(held)).toMatchObject({ state: "waiting" });
    await output(cli, "cancel", held);
    expect(await listed(held)).toMatchObject({ state: "cancelled" });
    await output(cli, "logs", "--follow", await output(...detach("partition=main")));
  });
}
