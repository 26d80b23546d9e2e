import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { randomStream } from "#lib/tune/space/random.js";
import { ResultGrid } from "torch-distributor/tune";
import { until, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const [TRIALS, STEPS, MAX_KILLS] = [6, 20, 15];

/** Logs each report that has resolved. The sum in its checkpoint is right only if no step was lost or repeated. */
const TRAIN = `
  import * as fs from "node:fs";
  import { getCheckpoint, getContext, report } from "torch-distributor";
  const { x } = getContext().config;
  const [latest, scratch] = [getCheckpoint(), fs.mkdtempSync("scratch")];
  let { step, sum } = latest ? JSON.parse(fs.readFileSync(latest + "/state")) : { step: 0, sum: 0 };
  console.log("training");
  while (step < ${STEPS}) {
    sum += ++step;
    fs.writeFileSync(scratch + "/state", JSON.stringify({ step, sum }));
    await report({ step, sum }, { checkpoint: scratch });
    fs.appendFileSync("resolved", JSON.stringify([x, step]) + "\\n");
  }`;

const DRIVER = `
  import { gridSearch, Tuner } from "torch-distributor/tune";
  const paramSpace = { x: gridSearch([...Array(${TRIALS}).keys()]) };
  const options = { name: "a", paramSpace, maxConcurrentTrials: 2, checkpointConfig: { numToKeep: 2 } };
  await (Tuner.canRestore("runs/a") ? Tuner.restore("runs/a", "train.js") : new Tuner("train.js", options)).fit();`;

test(
  "a sweep that is killed at random moments loses no step, and repeats none",
  { timeout: 600_000 },
  async () => {
    sandbox.write("train.js", TRAIN);
    sandbox.write("resolved", "");
    const [file, random] = [sandbox.write("driver.js", DRIVER), randomStream("kills")];
    const steps = Array.from({ length: STEPS }, (_, index) => index + 1);
    let grid;
    for (let kills = 0; kills < MAX_KILLS && !(grid?.numTerminated >= TRIALS - 2); kills++) {
      const driver = sandbox.node([file]);
      await driver.saw("training");
      await sleep(150 * random());
      driver.child.kill("SIGKILL");
      await until(() => expect(sandbox.leftovers()).toEqual([]));
      grid = await ResultGrid.load(sandbox.path("runs/a"));
      const resolved = sandbox
        .read("resolved")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
      expect(resolved.filter(([x, step]) => grid[x].history.length < step)).toEqual([]);
    }

    const { code, stderr } = await sandbox.node([file]).done;
    expect([code, stderr]).toEqual([0, expect.stringContaining(`${TRIALS} terminated`)]);
    for (const { history, path, bestCheckpoints } of await ResultGrid.load(sandbox.path("runs/a"))) {
      expect(history).toMatchObject(
        steps.map((step) => ({ step, training_iteration: step, sum: (step * (step + 1)) / 2 })),
      );
      expect(readFileSync(join(path, "progress.csv"), "utf8").trimEnd().split("\n")).toHaveLength(STEPS + 1);
      expect(bestCheckpoints.map(([, { step }]) => step)).toEqual(steps.slice(-2));
    }
  },
);
