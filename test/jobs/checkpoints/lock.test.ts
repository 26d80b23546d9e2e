import { mkdirSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { getCheckpoint, report } from "torch-distributor";
import { FolderStorage } from "#lib/jobs/checkpoints/folder-storage.js";
import { StorageLock } from "#lib/jobs/checkpoints/lock.js";
import { collect, failureOf, quiet, until, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm } from "../../helpers/stand-in-slurm.js";

const sandbox = useSandbox();

test("a second job on a storagePath is refused, here or on a cluster, until the first has ended", async () => {
  const options = { numProcesses: 1, storagePath: sandbox.path("kept") };
  const distributors = [quiet(options), onStandInSlurm(sandbox, 'SLURM_PROCID=0 exec "$@"', options)];
  for (const [first, second] of [distributors, distributors.toReversed()]) {
    const job = first.start(() => report({}).then(() => new Promise(() => setInterval(() => {}, 1000))));
    const reports = collect(job, "report");
    await until(() => expect(reports).toHaveLength(1));
    expect((await failureOf(second.run(() => {}))).message).toContain(
      `Another job is writing to ${options.storagePath}, in process ${process.pid}.`,
    );
    job.cancel();
    await failureOf(job.result);
  }
  expect(readdirSync(options.storagePath)).toEqual([]);
});

test("a job waits for a killed driver's ranks, and resumes from the checkpoint that they end with", async () => {
  sandbox.write("work/weights", "last");
  sandbox.write(
    "train.js",
    `import { existsSync } from "node:fs";
     import { report } from "torch-distributor";
     let told = false;
     process.on("SIGTERM", () => (told = true));
     console.log("training");
     while (!told || !existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 10));
     await report({}, { checkpoint: "work" });`,
  );
  const { child, saw, done } = sandbox.run(["--storage-path", "kept", "train.js"]);
  await saw("training");
  child.kill("SIGKILL");
  await done;

  const next = quiet({ numProcesses: 1, storagePath: sandbox.path("kept") });
  next.on("notice", ({ message }) => message.includes("a killed job") && sandbox.write("go", ""));
  expect(await next.run(() => readFileSync(`${getCheckpoint()}/weights`, "utf8"))).toBe("last");
});

test("another host's claim refuses a job if it is renewed, and gives way once it is stale", async () => {
  mkdirSync(sandbox.path("kept"));
  const claim = sandbox.write("kept/.lock-elsewhere-1-1-1-0", "");
  const lock = new StorageLock(new FolderStorage(sandbox.path("kept")), {});
  const touchedAgo = (seconds) => () => utimesSync(claim, 0, Date.now() / 1000 - seconds);
  await expect(lock.acquire({ notify: touchedAgo(1) })).rejects.toThrow("on another host");
  await lock.acquire({ notify: touchedAgo(61) });
  await lock.release();
  expect(readdirSync(sandbox.path("kept"))).toEqual([]);
});
