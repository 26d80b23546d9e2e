import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCheckpoint, report } from "torch-distributor";
import { collect, failureOf, until, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm, standInSlurm } from "../../helpers/stand-in-slurm.js";

const sandbox = useSandbox();

const hostScript = () => `echo $$ > ${sandbox.path("host")}; SLURM_PROCID=0 SLURMD_NODENAME=n0 exec "$@"`;
const onOneHost = (options) => onStandInSlurm(sandbox, hostScript(), { numProcesses: 1, ...options });

test("without a storage that the host reaches, its checkpoints go to the driver whole, and each comes back once", async () => {
  const [work, outside] = [sandbox.path("work"), sandbox.write("vocabulary", "abc")];
  const { none, copies, weights, refusal } = await onOneHost().run(async () => {
    const [none, copies, weights] = [getCheckpoint(), [], []];
    mkdirSync(work);
    symlinkSync(outside, join(work, "vocabulary"));
    for (const step of ["0", "1"]) {
      writeFileSync(join(work, "weights"), step);
      await report({}, { checkpoint: work });
      copies.push(getCheckpoint(), getCheckpoint());
      weights.push(["weights", "vocabulary"].map((name) => readFileSync(join(copies.at(-1), name))).join());
    }
    symlinkSync("nowhere", join(work, "broken"));
    const refusal = await report({}, { checkpoint: work }).catch((error) => error.message);
    return { none, copies, weights, refusal };
  });
  expect([none, weights]).toEqual([undefined, ["0,abc", "1,abc"]]);
  expect(copies.map((copy) => copies.indexOf(copy))).toEqual([0, 0, 2, 2]);
  expect(refusal).toMatch(/was not committed: .*broken/);
});

test.each(["the host's command", "the agent beneath it"])(
  "after SIGTERM to %s, the rank's last checkpoint is stored, and the host is lost",
  async (target) => {
    const work = sandbox.write("work/weights", "last").replace("/weights", "");
    const job = onOneHost({ storagePath: sandbox.path("kept") }).start(async () => {
      const told = new Promise((resolve) => process.on("SIGTERM", resolve));
      setInterval(() => {}, 1000);
      await report({ agent: process.ppid });
      await told;
      await report({}, { checkpoint: work });
    });
    const reports = collect(job, "report");
    await until(() => expect(reports).toHaveLength(1));
    process.kill(
      target.includes("host") ? Number(sandbox.read("host")) : reports[0].metrics.agent,
      "SIGTERM",
    );
    expect((await failureOf(job.result)).reason).toBe("host-lost");
    expect(sandbox.read("kept/checkpoint_000000/weights")).toBe("last");
  },
);

test("a host that reaches the storage keeps the checkpoint that is saved after the driver's death", async () => {
  sandbox.write("work/weights", "last");
  const cluster = standInSlurm(sandbox, hostScript());
  sandbox.write(
    "driver.js",
    `import { report, TorchDistributor } from "torch-distributor";
     const cluster = ${JSON.stringify({ ...cluster, sharedFiles: true })};
     await new TorchDistributor({ cluster, storagePath: "kept" }).run(async () => {
       const told = new Promise((resolve) => process.on("SIGTERM", resolve));
       setInterval(() => {}, 1000);
       console.log("training");
       await told;
       await report({}, { checkpoint: "work" });
     });`,
  );
  const { child, saw, done } = sandbox.node(["driver.js"]);
  await saw("training");
  child.kill("SIGTERM");
  await done;
  process.kill(Number(sandbox.read("host")), "SIGTERM");
  await until(() => expect(sandbox.leftovers()).toEqual([]));
  expect(sandbox.read("kept/checkpoint_000000/weights")).toBe("last");
});
