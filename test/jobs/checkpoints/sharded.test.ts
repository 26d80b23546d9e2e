import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCheckpoint, getContext, report } from "torch-distributor";
import { CheckpointStore } from "#lib/jobs/checkpoints/store.js";
import { CheckpointWriter } from "#lib/jobs/checkpoints/writer.js";
import { collect, failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm } from "../../helpers/stand-in-slurm.js";

const sandbox = useSandbox();
const TWO_HOSTS = 'SLURM_PROCID=0 "$@" & SLURM_PROCID=1 "$@"; wait';
const visible = (folder) => fs.readdirSync(folder).filter((name) => name !== ".checkpoints.json");

/** Saves twice well, then with a clash, and then without the last rank. Gives the errors, and what is the latest. */
async function saveInTurn(root) {
  const { rank, worldSize } = getContext();
  const folder = join(root, `rank-${rank}`);
  fs.mkdirSync(join(folder, "parts"), { recursive: true });
  const save = (step, common) => {
    fs.writeFileSync(join(folder, `parts/${rank}`), String(step));
    fs.writeFileSync(join(folder, "common"), common);
    return report({ step }, { checkpoint: folder, sharded: true }).catch((error) => error.message);
  };
  const errors = [await save(0, "same"), await save(1, "same"), await save(2, rank === 2 ? "else" : "same")];
  if (rank < worldSize - 1) errors.push(await save(3, "same"));
  const parts = join(getCheckpoint(), "parts");
  return {
    errors,
    latest: fs.readdirSync(parts).map((name) => `${name}: ${fs.readFileSync(join(parts, name), "utf8")}`),
  };
}

test.each([
  ["one host", () => quiet({ numProcesses: 3, storagePath: sandbox.path("kept") })],
  [
    "hosts that reach the storage",
    () =>
      onStandInSlurm(sandbox, TWO_HOSTS, {
        numProcesses: 3,
        processesPerNode: 2,
        storagePath: sandbox.path("kept"),
      }),
  ],
  ["hosts that do not", () => onStandInSlurm(sandbox, TWO_HOSTS, { numProcesses: 3, processesPerNode: 2 })],
])(
  "on %s, a checkpoint has every rank's files, and a clash or an absent rank leaves the last good one",
  async (_, make) => {
    const distributor = make();
    const reports = collect(distributor, "report");
    for (const [rank, { errors, latest }] of (
      await distributor.runAll(saveInTurn, sandbox.folder)
    ).entries()) {
      expect(latest).toEqual(["0: 1", "1: 1", "2: 1"]);
      expect(errors).toEqual([
        undefined,
        undefined,
        expect.stringContaining('ranks 0 and 2 gave different contents for "common"'),
        ...(rank < 2 ? [expect.stringContaining("rank 2 ended without adding its files")] : []),
      ]);
    }
    expect(reports.filter(({ checkpoint }) => checkpoint).map(({ rank }) => rank)).toEqual([0, 0]);
    if (sandbox.has("kept"))
      expect(visible(sandbox.path("kept"))).toEqual(["checkpoint_000000", "checkpoint_000001"]);
  },
);

async function openWriter(attempt) {
  const store = await CheckpointStore.open({ storagePath: sandbox.path("kept") });
  await store.beginAttempt(attempt);
  sandbox.write("work/weights", attempt);
  const writer = new CheckpointWriter({ attempt, ranks: [0], ownRanks: [0], store: async () => store });
  const commit = (hungUp = new AbortController().signal) =>
    writer.commit({ rank: 0, folder: sandbox.path("work"), hungUp });
  return { store, commit };
}

test("a checkpoint whose rank has stopped waiting is not committed", async () => {
  const { store, commit } = await openWriter("only");
  await expect(commit(AbortSignal.abort())).rejects.toThrow("not committed");
  await store.close();
  expect(visible(sandbox.path("kept"))).toEqual([]);
});

test("a host of an earlier attempt cannot put its checkpoint after a newer one", async () => {
  const earlier = await openWriter("earlier");
  const draft = await earlier.store.createDraft("earlier", "slow");
  await earlier.store.addFiles(draft, 0, sandbox.path("work"));
  await (await openWriter("later")).commit();
  await expect(earlier.store.commit(draft, {})).rejects.toThrow("no longer open to this attempt");
  await expect(earlier.commit()).rejects.toThrow("no longer open to this attempt");
  expect(sandbox.read("kept/checkpoint_000000/weights")).toBe("later");
  expect(sandbox.has("kept/checkpoint_000001")).toBe(false);
});

test("checkpointConfig keeps the best and the latest, and a later job knows the earlier scores", async () => {
  const storagePath = sandbox.path("kept");
  fs.cpSync(new URL("fixtures/version-2", import.meta.url), storagePath, { recursive: true });
  const checkpointConfig = {
    numToKeep: 2,
    checkpointScoreAttribute: "eval/loss",
    checkpointScoreOrder: "min",
  };
  await quiet({ numProcesses: 1, storagePath, checkpointConfig }).run(async () => {
    for (const loss of [NaN, 2, 9]) await report({ eval: { loss } }, { checkpoint: getCheckpoint() });
  });
  expect(visible(storagePath)).toEqual(["checkpoint_000000", "checkpoint_000003", "checkpoint_000004"]);
  expect(sandbox.read("kept/checkpoint_000004/step")).toBe("1");
});

test("a storage folder of a later version is refused before any rank starts", async () => {
  sandbox.write("kept/.checkpoints.json", '{ "version": 3 }');
  const { message } = await failureOf(quiet({ storagePath: sandbox.path("kept") }).run(() => {}));
  expect(message).toMatch(/has version 3 of its format.*Upgrade torch-distributor/);
});

test("a stored score may be NaN or huge, but not text", async () => {
  const run = (score) => {
    sandbox.write(
      "kept/.checkpoints.json",
      `{ "version": 2, "scores": { "checkpoint_000000": { "loss": ${score} } } }`,
    );
    return quiet({ numProcesses: 1, storagePath: sandbox.path("kept") }).run(() => 1);
  };
  expect(await run('NaN, "steps": 1e+20')).toBe(1);
  expect((await failureOf(run('"n/a"'))).message).toMatch(/is damaged. Delete it/);
});

test.each([
  ["s3://bucket/runs?endpoint_override=host", /the form s3:\/\/bucket\/prefix.*AWS_ENDPOINT_URL/],
  ["s3://key:secret@bucket", /^(?!.*secret@)/],
  ["gs://bucket", /local or mounted file system/],
])("the storage path %s is refused", (storagePath, message) => {
  expect(() => quiet({ storagePath })).toThrow(message);
});
