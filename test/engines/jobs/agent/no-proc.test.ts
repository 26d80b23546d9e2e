// Launching where there is no /proc. Each driver runs in a mount namespace with /proc hidden, and the test looks on
// from outside it.
import { spawnSync } from "node:child_process";
import { findProgram } from "#lib/support/system/programs.js";
import { describe, expect, test } from "vitest";
import { until, useSandbox } from "../../../helpers/sandbox.js";
import { requires } from "../../helpers/python.js";

const sandbox = useSandbox();
const canHide = spawnSync("unshare", ["--mount", "mount", "-t", "tmpfs", "none", "/proc"]).status === 0;

/** A stand-in for macOS's ps: Linux's, with a /proc of its own, and with its "e" in place of macOS's -E. */
const psLikeMacOs = `#!/bin/sh
  for word; do shift; [ "$word" = -E ] && word=e; set -- "$@" "$word"; done
  exec unshare --mount --mount-proc ${findProgram("ps")} "$@"`;

const PRELUDE = `
  import { spawn } from "node:child_process";
  import { once } from "node:events";
  import { TorchDistributor, report } from "torch-distributor";
  const distributor = (options) => new TorchDistributor({ numProcesses: 1, shutdownTimeoutMs: 500, ...options });
  const startDeafChild = (options) =>
    once(spawn("sh", ["-c", "trap '' TERM; echo; exec sleep 1000"], options).stdout, "data");`;

function start(source: string, { hasPs = false, command = [process.execPath, "driver.js"], env = {} } = {}) {
  sandbox.write("driver.js", PRELUDE + source);
  if (hasPs) sandbox.write("bin/ps", psLikeMacOs);
  const hide = ["--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"];
  const PATH = `${sandbox.path("bin")}:${process.env.PATH}`;
  return sandbox.spawn("unshare", [...hide, ...command], { env: { PATH, ...env } });
}

const spinning = (hasPs: boolean) => `
  await distributor().run(async () => {
    await startDeafChild({ detached: ${hasPs} });
    console.log("spinning");
    for (;;);
  });`;

requires(canHide && findProgram("ps") !== undefined, "root and ps")("without /proc", () => {
  // With ps, the children leave their rank's process group.
  describe.for([
    ["with ps, as on macOS", true],
    ["with no ps", false],
  ])("%s", ([, hasPs]) => {
    test("nothing is left when a job returns or its agent is killed, and ranks are reused", async () => {
      const source = `
        const leave = async () => void (await startDeafChild({ detached: ${hasPs} }));
        await distributor().run(leave);

        const job = distributor().start(async () => {
          await leave();
          await report({ agent: process.ppid });
          for (;;);
        });
        job.on("report", ({ metrics }) => process.kill(metrics.agent, "SIGKILL"));
        console.log(await job.result.catch((error) => error.reason));

        const reusing = distributor({ reuseRanks: true });
        console.log((await reusing.run(() => process.pid)) === (await reusing.run(() => process.pid)));
        await reusing.close();`;
      const { stdout, stderr } = await start(source, { hasPs }).done;
      expect(stdout, stderr).toBe("host-lost\ntrue\n");
      expect(stderr.match(/no \/proc and no working ps/g) ?? []).toHaveLength(hasPs ? 0 : 1);
      expect(sandbox.leftovers()).toEqual([]);
    });

    test("nothing is left when the driver is killed", async () => {
      const driver = start(spinning(hasPs), { hasPs });
      await driver.saw("spinning");
      driver.child.kill("SIGKILL");
      await until(() => expect(sandbox.leftovers()).toEqual([]));
    });
  });

  test("with ps, killing the shell that npm would run the command in ends the job", async () => {
    sandbox.write("spin.js", `console.log("spinning"); for (;;);`);
    const run = `${process.execPath} node_modules/torch-distributor/dist/cli/main.js run spin.js; true`;
    const shell = start("", { hasPs: true, command: ["sh", "-c", run] });
    await shell.saw("spinning");
    shell.child.kill("SIGTERM");
    await until(() => expect(sandbox.leftovers()).toEqual([]));
  });

  test("with ps, a killed writer's lock on a folder is free at once", async () => {
    const source = `
      import { lockFolder } from "./node_modules/torch-distributor/dist/support/records/lock.js";
      lockFolder(".", "run");
      console.log("locked");
      setInterval(() => {}, 1000);`;
    const first = start(source, { hasPs: true });
    await first.saw("locked");
    expect((await start(source, { hasPs: true }).done).stderr).toContain(`in process ${first.child.pid}`);
    first.child.kill("SIGKILL");
    await first.done;
    const next = start(source, { hasPs: true });
    await next.saw("locked");
    next.child.kill("SIGKILL");
    await next.done;
  });

  test("a TMPDIR that is too long for a socket is named", async () => {
    const TMPDIR = sandbox.write(`${"long".repeat(20)}/file`, "").replace("/file", "");
    const { stderr } = await start("await distributor().run(() => {});", { env: { TMPDIR } }).done;
    expect(stderr).toContain("Set TMPDIR to a folder with a shorter path");
  });

  test("ranks all-reduce", async () => {
    const source = `
      console.log(await distributor({ numProcesses: 2 }).run(async () => {
        const { initProcessGroup } = await import("torch-distributor/distributed");
        const data = (await import("torch-distributor/torch")).ones([1]);
        await (await initProcessGroup()).allReduce(data);
        return data.item();
      }));`;
    const { stdout, stderr } = await start(source).done;
    expect(stdout, stderr).toBe("2\n");
  });
});
