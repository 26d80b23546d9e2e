import { join } from "node:path";
import { expect, test } from "vitest";
import { alone, EVERYTHING, expectSameHistory } from "../../federated/helpers/runs.js";
import { packageRoot, useSandbox } from "../../helpers/sandbox.js";
import { canMakeSmallDisk, withSmallDisk } from "../../helpers/small-disk.js";

const sandbox = useSandbox();

const DRIVER = `
  import * as fs from "node:fs";
  import { runFederated } from "torch-distributor/federated";
  const options = {
    config: ${JSON.stringify(EVERYTHING)},
    task: ${JSON.stringify(join(packageRoot, "test/federated/helpers/line.ts"))},
    outputPath: "disk/out",
    distributor: { stdio: "silent" },
  };
  function onRound({ round }) {
    const { bavail, bsize } = fs.statfsSync("disk");
    if (round === 3) fs.writeFileSync("disk/ballast", Buffer.alloc(bavail * bsize));
  }
  const { message } = await runFederated({ ...options, onRound }).catch((error) => error);
  const checkpoints = fs.readdirSync("disk/out/checkpoints");
  fs.rmSync("disk/ballast");
  console.log(JSON.stringify({ message, checkpoints, history: (await runFederated(options)).history }));`;

test.skipIf(!canMakeSmallDisk)(
  "a run that meets a full disk says so, and resumes to the same result",
  async () => {
    sandbox.write("disk/hidden", "");
    const command = [process.execPath, sandbox.write("driver.js", DRIVER)];
    const { stdout, stderr } = await sandbox.spawn(...withSmallDisk(sandbox.path("disk"), 512, command)).done;
    expect(stderr).toBe("");
    const { message, checkpoints, history } = JSON.parse(stdout);
    expect(message).toContain("ENOSPC");
    expect(checkpoints).toEqual([".checkpoints.json", "checkpoint_000003"]);
    expectSameHistory(history, (await alone(EVERYTHING)).history);
  },
);
