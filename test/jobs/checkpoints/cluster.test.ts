import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCheckpoint, report } from "torch-distributor";
import { CheckpointClient } from "#lib/jobs/checkpoints/client.js";
import { collect, failureOf, until, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm } from "../../helpers/stand-in-slurm.js";

const sandbox = useSandbox();

function onOneHost() {
  const script = `echo $$ > ${sandbox.path("host")}; SLURM_PROCID=0 SLURMD_NODENAME=n0 exec "$@"`;
  return onStandInSlurm(sandbox, script, { numProcesses: 1, storagePath: sandbox.path("kept") });
}

test("a host's checkpoints go to the driver whole, and each comes back once", async () => {
  const [work, outside] = [sandbox.path("work"), sandbox.write("vocabulary", "abc")];
  const { none, copies, weights, refusal } = await onOneHost().run(async () => {
    const [none, copies, weights] = [getCheckpoint(), [], []];
    mkdirSync(work);
    symlinkSync(outside, join(work, "vocabulary"));
    for (const step of ["0", "1"]) {
      writeFileSync(join(work, "weights"), step);
      await report({}, { checkpoint: work });
      copies.push(getCheckpoint(), getCheckpoint());
      weights.push(readFileSync(join(copies.at(-1), "weights"), "utf8"));
    }
    symlinkSync("nowhere", join(work, "broken"));
    const refusal = await report({}, { checkpoint: work }).catch((error) => error.message);
    return { none, copies, weights, refusal };
  });
  expect([none, weights]).toEqual([undefined, ["0", "1"]]);
  expect(copies.map((copy) => copies.indexOf(copy))).toEqual([0, 0, 2, 2]);
  expect(refusal).toMatch(/was not committed: .*broken/);
  expect(readdirSync(sandbox.path("kept"))).toEqual(["checkpoint_000000", "checkpoint_000001"]);
  expect(sandbox.read("kept/checkpoint_000001/vocabulary")).toBe("abc");
});

test.each(["the host's command", "the agent beneath it"])(
  "after SIGTERM to %s, the rank's last checkpoint is stored, and the host is lost",
  async (target) => {
    const work = sandbox.write("work/weights", "last").replace("/weights", "");
    const job = onOneHost().start(async () => {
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

test("a draft is not committed if its rank stopped waiting during the transfer", async () => {
  const [hungUp, asked] = [new AbortController(), []];
  const standInDriver = async ({ type }) => {
    asked.push(type);
    hungUp.abort();
  };
  const client = new CheckpointClient(standInDriver, sandbox.folder);
  await expect(client.commit(sandbox.folder, hungUp.signal)).rejects.toThrow("not committed");
  expect(asked).toEqual(["draft"]);
});
