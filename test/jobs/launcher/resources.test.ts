import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";
import { canMakeSmallDisk, withSmallDisk } from "../../helpers/small-disk.js";

const sandbox = useSandbox();

/** The command for a driver that prints what `body` returns. */
function driver(body, ...nodeFlags) {
  const file = sandbox.write(
    "driver.js",
    `import fs from "node:fs";
     import v8 from "node:v8";
     import { getCheckpoint, report, TorchDistributor } from "torch-distributor";
     const notices = [];
     const distributor = (options) =>
       new TorchDistributor({ stdio: "silent", ...options }).on("notice", ({ message }) => notices.push(message));
     console.log(JSON.stringify(await (async () => { ${body} })()));`,
  );
  return [process.execPath, ...nodeFlags, file];
}

async function outcomeOf([program, ...args]) {
  const { code, stdout, stderr } = await sandbox.spawn(program, args.flat()).done;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return JSON.parse(stdout);
}

describe.skipIf(!canMakeSmallDisk)("on a full disk", () => {
  function onSmallDisk(body) {
    mkdirSync(sandbox.path("disk"));
    return outcomeOf(withSmallDisk(sandbox.path("disk"), 64, driver(body)));
  }

  test("the log files are incomplete, which is said, and the rank's error is still the cause", async () => {
    const { cause, notices } = await onSmallDisk(`
      const { cause } = await distributor({ logDir: "disk" }).run(() => {
        console.log("x".repeat(100_000));
        try { fs.writeFileSync("disk/filler", Buffer.alloc(100_000)); } catch {}
        throw new RangeError("mine");
      }).catch((error) => error);
      return { cause: String(cause), notices };`);
    expect(cause).toBe("RangeError: mine");
    expect(notices).toEqual([
      expect.stringMatching(/log files are incomplete: .*stdout\.log .*ENOSPC/),
      expect.stringContaining("its record is incomplete"),
    ]);
  });

  test("a checkpoint is refused, and the one before stays whole", async () => {
    const outcome = await onSmallDisk(`
      const outcome = await distributor({ storagePath: "disk" }).run(async () => {
        fs.mkdirSync("work");
        const save = (size) => (fs.writeFileSync("work/weights", Buffer.alloc(size)), report({}, { checkpoint: "work" }));
        await save(10);
        const refusal = await save(100_000).catch((error) => error.message);
        return { refusal, size: fs.statSync(getCheckpoint() + "/weights").size };
      });
      return { ...outcome, kept: fs.readdirSync("disk") };`);
    expect(outcome).toEqual({
      refusal: expect.stringMatching(/not committed: ENOSPC/),
      size: 10,
      kept: [".checkpoints.json", "checkpoint_000000"],
    });
  });

  test("arguments that do not fit in the temporary folder name it", async () => {
    const message = await onSmallDisk(`
      process.env.TMPDIR = fs.realpathSync("disk");
      return distributor().run(() => {}, Buffer.alloc(100_000)).catch((error) => error.message);`);
    expect(message).toMatch(/^Could not write .*disk.*ENOSPC.*Set TMPDIR/);
  });
});

test("a driver with few descriptors left gets a rejection that says so, and lives on", async () => {
  const command = driver(`
    const messages = [];
    for (let free = 0; ; free++) {
      const open = [];
      try { for (;;) open.push(fs.openSync("/dev/null")); } catch {}
      for (const fd of open.splice(0, free)) fs.closeSync(fd);
      const error = await distributor().run(() => void fs.constants).catch((error) => error);
      for (const fd of open) fs.closeSync(fd);
      if (!error) return messages;
      messages.push(error.message);
    }`);
  const messages = await outcomeOf(["sh", "-c", 'ulimit -n 128; exec "$@"', "sh", ...command]);
  expect(messages.length).toBeGreaterThan(0);
  expect(messages).toEqual(messages.map(() => expect.stringContaining("EMFILE")));
});

test("a rank that runs out of heap says so", async () => {
  const job = quiet({ numProcesses: 1, env: { NODE_OPTIONS: "--max-old-space-size=32" } }).run(() => {
    for (const kept = []; ;) kept.push(Array(100_000).fill(0.5));
  });
  expect((await failureOf(job)).message).toMatch(
    /^Rank 0 ran out of memory: .*heap.*\n.*--max-old-space-size/,
  );
});

test("the driver's heap limit reaches its ranks, unless their env has one", async () => {
  const body = `
    const limit = () => v8.getHeapStatistics().heap_size_limit / 2 ** 20;
    const env = { NODE_OPTIONS: "--max_old_space_size=400" };
    return (await Promise.all([distributor().run(limit), distributor({ env }).run(limit)])).map((its) => its - limit());`;
  expect(await outcomeOf(driver(body, "--max-old-space-size=300"))).toEqual([0, 100]);
});

// Root may remove anything, unless it is in a user namespace that does not map it.
const asPlainUser = process.getuid() === 0 ? ["unshare", "--user"] : [];
const canBePlainUser = asPlainUser.length === 0 || spawnSync("unshare", ["--user", "true"]).status === 0;

test.skipIf(!canBePlainUser).each([
  ["its agent", "", null],
  ["the driver, if the agent was killed", `process.kill(process.ppid, "SIGKILL");`, "host-lost"],
])("a workspace with read-only folders is removed by %s", async (_, ending, reason) => {
  const outside = sandbox.write("outside/file", "").replace("/file", "");
  const body = `
    fs.chmodSync("outside", 0o555);
    const error = await distributor().run(() => {
      process.chdir(process.env.TORCH_DISTRIBUTOR_WORKSPACE);
      const notUtf8 = Buffer.from("cache/\\xff", "latin1");
      fs.mkdirSync("cache");
      fs.mkdirSync(notUtf8);
      fs.symlinkSync(${JSON.stringify(outside)}, Buffer.concat([notUtf8, Buffer.from("/link")]));
      fs.chmodSync(notUtf8, 0);
      fs.chmodSync("cache", 0o555);
      ${ending}
    }).catch((error) => error);
    const { mode } = fs.statSync("outside");
    fs.chmodSync("outside", 0o755);
    return [error?.reason ?? error?.message, mode & 0o777];`;
  expect(await outcomeOf([...asPlainUser, ...driver(body)])).toEqual([reason, 0o555]);
  expect(sandbox.leftovers()).toEqual([]);
});

test.each([
  ["bun", "Bun 1.2.3"],
  ["deno", "Deno 1.2.3"],
])("under a stand-in for %s, a job says that it needs Node", async (runtime, name) => {
  process.versions[runtime] = "1.2.3";
  const job = quiet().run(() => {});
  delete process.versions[runtime];
  await expect(job).rejects.toThrow(`needs Node, but this is ${name}`);
});
