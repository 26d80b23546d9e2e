import { describe, expect, test } from "vitest";
import { cli, until, useSandbox } from "../../../helpers/sandbox.js";

const sandbox = useSandbox();
const run = `"${process.execPath}" "${cli}" run`;
const events = () => (sandbox.has("events") ? sandbox.read("events").trim().split("\n") : []);
const allEnded = () => until(() => expect(sandbox.leftovers()).toEqual([]));

/** A rank that takes a while to save on SIGTERM, and has a worker that notes its own signals. */
function writeRank() {
  return sandbox.write(
    "rank.js",
    `import { fork } from "node:child_process";
     import { appendFileSync } from "node:fs";
     const name = process.argv[2] ?? "rank";
     const note = (what) => appendFileSync("events", name + " " + what + "\\n");
     process.on("SIGTERM", () => {
       note("signalled");
       setTimeout(() => { note("ended"); process.exit(0); }, 600);
     });
     if (name === "rank") fork("rank.js", ["worker"]);
     else console.log("ready");
     setInterval(() => {}, 1000);`,
  );
}

const IN_ORDER = ["rank signalled", "rank ended", "worker signalled", "worker ended"];

test.each([
  ["directly", ["rank.js"]],
  ["under a shell script", ["--no-python", "./rank.sh"]],
])("a rank that runs %s gets a signal once, and its descendants only after its end", async (_, args) => {
  writeRank();
  sandbox.write("rank.sh", `#!/bin/sh\n"${process.execPath}" rank.js\necho done\n`);
  const { child, saw, done } = sandbox.run(args);
  await saw("ready");
  child.kill("SIGTERM");
  child.kill("SIGTERM");
  await done;
  expect(events()).toEqual(IN_ORDER);
});

test("the signal that is due to one attempt's descendants does not reach the next attempt", async () => {
  sandbox.write("rank.sh", `#!/bin/sh\n[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec sleep 1\n`);
  expect((await sandbox.run(["--max-restarts=1", "--no-python", "./rank.sh"]).done).code).toBe(0);
});

describe("when the command that started it is killed", () => {
  const npmRun = (script, options) => {
    sandbox.write("package.json", JSON.stringify({ type: "module", scripts: { train: script } }));
    return sandbox.spawn("npm", ["run", "train"], {
      env: { npm_config_update_notifier: "false" },
      ...options,
    });
  };

  test.each(["SIGTERM", "SIGKILL"])("with %s, a job of the command ends", async (signal) => {
    writeRank();
    const { child, saw } = npmRun(`${run} rank.js; true`);
    await saw("ready");
    child.kill(signal);
    await allEnded();
    expect(events()).toEqual(IN_ORDER);
  });

  test("a job of the library ends", async () => {
    writeRank();
    sandbox.write(
      "driver.js",
      `import { TorchDistributor } from "torch-distributor"; await new TorchDistributor().run("rank.js");`,
    );
    const { child, saw } = npmRun("node driver.js; true");
    await saw("ready");
    child.kill("SIGTERM");
    await allEnded();
    expect(events()).toEqual(IN_ORDER);
  });

  test("with a scheduler's warning, a rank that waits for that warning gets it", async () => {
    sandbox.write(
      "rank.sh",
      `#!/bin/sh\ntrap 'echo warned > events; exit' USR2\necho ready\nsleep 1000 & wait\n`,
    );
    const { child, saw } = npmRun(`${run} --no-python ./rank.sh; true`);
    await saw("ready");
    child.kill("SIGUSR2");
    await allEnded();
    expect(events()).toEqual(["warned"]);
  });

  const outlasting = () =>
    sandbox.write(
      "rank.sh",
      `#!/bin/sh\necho ready\ntouch ready\nwhile [ ! -e killed ]; do sleep 0.05; done\nsleep 1\necho finished > events\n`,
    );

  test("a job that was put in the background goes on", async () => {
    outlasting();
    npmRun(`${run} --no-python ./rank.sh & while [ ! -e ready ]; do sleep 0.05; done; touch killed`);
    await until(() => expect(events()).toEqual(["finished"]));
    await allEnded();
  });

  test("by a hang-up, a job that has no terminal goes on, as under nohup", async () => {
    outlasting();
    const { child, saw } = npmRun(`${run} --no-python ./rank.sh; true`, { detached: true });
    await saw("ready");
    process.kill(-child.pid!, "SIGHUP");
    sandbox.write("killed", "");
    await allEnded();
    expect(events()).toEqual(["finished"]);
  });
});
