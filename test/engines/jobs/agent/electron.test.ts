// Electron is a stand-in: a Node that calls itself Electron. With its runAsNode fuse off, its executable starts the app
// again, whatever the arguments.
import { describe, expect, test } from "vitest";
import { useSandbox } from "../../../helpers/sandbox.js";

const sandbox = useSandbox();

/** `inCopy` is what the app does when it is started in place of Node. */
async function launch({ fuse = true, inCopy = "", call = "run" }) {
  const app = fuse ? "" : sandbox.path("app.js");
  const executable = sandbox.write("electron", `#!/bin/sh\nexec ${process.execPath} ${app} "$@"`);
  sandbox.write(
    "app.js",
    `import { spawn } from "node:child_process";
     import { appendFileSync } from "node:fs";
     import { TorchDistributor } from "torch-distributor";
     process.versions.electron = "45.0.0";
     process.execPath = ${JSON.stringify(executable)};
     appendFileSync("windows", "opened\\n");
     const train = () => new TorchDistributor({ numProcesses: 1, maxRestarts: 2 }).${call}(() => "trained");
     if (process.argv.length > 2) { ${inCopy} }
     else console.log(await train().catch((error) => error.message));`,
  );
  const { stdout } = await sandbox.node(["app.js"], { env: { XDG_STATE_HOME: sandbox.folder } }).done;
  return { stdout, windows: sandbox.read("windows").split("\n").length - 1 };
}

test("with the runAsNode fuse on, the app's executable runs the job", async () => {
  expect(await launch({})).toEqual({ stdout: "trained\n", windows: 1 });
});

describe("with the fuse off, the job fails with the fix, and leaves nothing, when the app's copy", () => {
  test.for([
    ["stays open", `spawn("sleep", ["1000"]); console.log("ready");`],
    ["quits, as under a single-instance lock", ""],
    ["starts a job of its own", "await train();"],
  ])("%s", async ([, inCopy]) => {
    expect(await launch({ fuse: false, inCopy })).toEqual({
      stdout: expect.stringMatching(/runAsNode fuse .* FuseV1Options\.RunAsNode .* nodePath/),
      windows: 2,
    });
  });
});

test("with the fuse off, submit() fails with the fix too", async () => {
  expect(await launch({ fuse: false, call: "submit" })).toEqual({
    stdout: expect.stringContaining("runAsNode fuse"),
    windows: 2,
  });
});
