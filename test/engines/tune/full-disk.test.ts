import { expect, test } from "vitest";
import { useSandbox } from "../../helpers/sandbox.js";
import { canMakeSmallDisk, withSmallDisk } from "../../helpers/small-disk.js";

const sandbox = useSandbox();

/** Each trial takes 400 KiB of a disk of 1 MiB, of which a ballast holds 400 until the restore. */
const driver = (work) => `
  import * as fs from "node:fs";
  import { Tuner } from "torch-distributor/tune";
  const bulk = Buffer.alloc(400 * 1024);
  fs.writeFileSync("disk/ballast", bulk);
  fs.mkdirSync("weights");
  fs.writeFileSync("weights/all", bulk);
  fs.writeFileSync("train.js", \`
    import * as fs from "node:fs";
    import { report } from "torch-distributor";
    fs.appendFileSync("starts", ".");
    ${work};\`);
  const options = { maxConcurrentTrials: 1, maxFailures: 1, verbose: false, distributor: { stdio: "silent" } };
  const error = await new Tuner("train.js", { ...options, storagePath: "disk", name: "s", numSamples: 2 })
    .fit()
    .catch((error) => error);
  const starts = fs.readFileSync("starts", "utf8").length;
  for (const name of ["ballast", "own-2"]) fs.rmSync("disk/" + name, { force: true });
  const grid = await Tuner.restore("disk/s", "train.js", options).fit();
  console.log(JSON.stringify({ code: error.code, message: error.message, starts, statuses: [...grid].map((r) => r.status) }));`;

test.skipIf(!canMakeSmallDisk).each([
  ["a checkpoint", 'await report({ loss: 1 }, { checkpoint: "weights" })'],
  ["a trial's own file", 'fs.copyFileSync("weights/all", "disk/own-" + fs.statSync("starts").size)'],
  ["a report", 'await report({ text: "x".repeat(200 * 1024) })'],
])("a disk that %s fills ends the sweep at once, and the restored sweep loses no trial", async (_, work) => {
  sandbox.write("disk/hidden", "");
  const command = [process.execPath, sandbox.write("driver.js", driver(work))];
  const { stdout, stderr } = await sandbox.spawn(...withSmallDisk(sandbox.path("disk"), 1024, command)).done;
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual({
    code: "ENOSPC",
    message: expect.stringMatching(/a disk is full\. Make room, and Tuner\.restore\(".*disk\/s".*\n.*ENOSPC/),
    starts: 2,
    statuses: ["TERMINATED", "TERMINATED"],
  });
});
