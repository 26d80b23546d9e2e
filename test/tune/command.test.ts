import { beforeEach, expect, test } from "vitest";
import { cli, useSandbox } from "../helpers/sandbox.js";
import { canMakeSmallDisk, withSmallDisk } from "../helpers/small-disk.js";
import { losses, storeSweep } from "./helpers/stored.js";

const sandbox = useSandbox();
const results = (...args) => sandbox.node([cli, "results", "sweep", ...args]).done;

beforeEach(async () => {
  const trials = [
    { ...losses(1, NaN), config: { name: "=SUM(A1)" } },
    { ...losses(3, 2), config: { name: "\x1b[2J%s" } },
    { config: { name: "c" }, error: "boom\nmore" },
  ];
  await storeSweep(sandbox.path("sweep"), trials, { metric: "eval/loss", mode: "min" });
});

test("prints a table, the failures and the best trial", async () => {
  expect((await results()).stdout).toBe(`trial  status      name       iter  time (s)  eval/loss
t0     TERMINATED  =SUM(A1)      2                  NaN
t1     TERMINATED  \\x1b[2J%s     2                    2
t2     ERROR       c

3 trials: 2 terminated, 1 failed
t2 failed: boom
Best trial: t1, with eval/loss = 2 (min, last). name=\\x1b[2J%s
`);
});

test('--csv has a row for every trial, and under the scope "all" its best report', async () => {
  expect((await results("--csv", "--scope=all")).stdout)
    .toBe(`trial_id,trial_status,eval/loss,training_iteration,config/name,logdir,trial_error
t0,TERMINATED,1,1,'=SUM(A1),t0,
t1,TERMINATED,2,2,\x1b[2J%s,t1,
t2,ERROR,,,c,,"boom\nmore"
`);
});

test("--json is strict JSON, and --html writes a file beside it", async () => {
  const { stdout } = await results("--json", "--html", "out/page.html");
  expect(JSON.parse(stdout)).toMatchObject([
    { "eval/loss": "NaN", "config/name": "=SUM(A1)" },
    { "eval/loss": 2 },
    { trial_status: "ERROR" },
  ]);
  expect(sandbox.read("out/page.html")).toContain("Best trial: t1");
});

test("a misspelt metric is an error that names the right one", async () => {
  expect(await results("--metric=loss")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Did you mean "eval/loss"?'),
  });
});

test("wide characters take two columns, and a long cell is cut between characters", async () => {
  const trials = ["漢字", "e\u0301", "😀".repeat(30)].map((name) => ({ ...losses(1), config: { name } }));
  await storeSweep(sandbox.path("sweep"), trials);
  const cells = (await results()).stdout.split("\n", 4).map((line) => /^\S+ +\S+ +(\S+ +)/.exec(line)[1]);
  expect(cells).toEqual([
    `name${" ".repeat(37)}`,
    `漢字${" ".repeat(40)}`,
    `e\u0301${" ".repeat(43)}`,
    `${"😀".repeat(19)}…${" ".repeat(5)}`,
  ]);
});

test.skipIf(!canMakeSmallDisk)(
  "a CSV that does not fit on the disk is an error, not a shorter file",
  async () => {
    await storeSweep(sandbox.path("sweep"), [{ config: { text: "x".repeat(9000) } }]);
    sandbox.write("disk/hidden", "");
    const command = [
      "sh",
      "-c",
      '"$@" > disk/all.csv',
      "sh",
      process.execPath,
      cli,
      "results",
      "sweep",
      "--csv",
    ];
    expect(await sandbox.spawn(...withSmallDisk(sandbox.path("disk"), 4, command)).done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Could not write the output: ENOSPC"),
    });
  },
);
