// Calls the public operators with random arguments, in child processes, and reports those that end one.
// For a long run: node test/torch/fuzz/run.mjs FIRST_SEED END_SEED [REGEXP_OF_NAMES]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const child = fileURLToPath(new URL("child.mjs", import.meta.url));
// A call that asks for gigabytes should fail at once, not fill the machine.
const limits = "ulimit -c 0; ulimit -d 1500000";

/** A child that logs nothing for `patienceMs` was asked for a huge amount of work, which is not a fault. */
async function runChild(first, end, names, patienceMs) {
  const folder = mkdtempSync(join(tmpdir(), "fuzz-"));
  const log = openSync(join(folder, "log"), "w");
  const command = ["-c", `${limits}; exec "$@"`, "sh", process.execPath, child, first, end, names];
  const running = spawn("sh", command, { stdio: ["ignore", log, "pipe"] });
  let stderr = "";
  running.stderr.on("data", (text) => (stderr = `${stderr}${text}`.slice(-600)));
  let logged = 0;
  const watch = setInterval(() => {
    const { size } = fstatSync(log);
    if (size > 0 && size === logged) running.kill("SIGKILL");
    logged = size;
  }, patienceMs);
  const [code, signal] = await once(running, "close");
  clearInterval(watch);
  closeSync(log);
  const lines = readFileSync(join(folder, "log"), "utf8").split("\n");
  rmSync(folder, { recursive: true });
  const last = lines.findLast((line) => /^\d+ /.test(line));
  if (last === undefined) throw new Error(`The fuzzer did not start: ${stderr}`);
  const accepted = lines.flatMap((line, i) => (line === "ok" ? lines[i - 1].split(" ")[1] : []));
  return { ending: code === 0 ? undefined : running.killed ? "slow" : (signal ?? stderr), last, accepted };
}

/** Yields `{ accepted, fault }` for each child: the names of the calls that returned, and what ended it. */
export async function* fuzz(first, end, { names = "", patienceMs = 3000 } = {}) {
  for (let next = first; next < end;) {
    const { ending, last, accepted } = await runChild(next, end, names, patienceMs);
    const seed = Number.parseInt(last);
    next = seed + 1;
    if (ending === undefined || ending === "slow") {
      yield { accepted, slow: ending && last };
    } else {
      const alone = await runChild(seed, next, names, patienceMs);
      yield { accepted, fault: `${ending}${alone.ending ? "" : " (but not alone)"} at seed ${alone.last}` };
    }
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [first, end, names] = process.argv.slice(2);
  let returned = 0;
  for await (const { accepted, slow, fault } of fuzz(Number(first), Number(end), {
    names,
    patienceMs: 1000,
  })) {
    returned += accepted.length;
    if (fault) process.exitCode = 1;
    if (fault ?? slow) console.log(fault ?? `Gave up waiting at seed ${slow}`);
  }
  console.log(`${end - first} calls, of which ${returned} returned.`);
}
