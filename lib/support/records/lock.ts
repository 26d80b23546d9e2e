/**
 * Keeps a second writer out of a folder. Each one leaves a claim there and then looks for the claims of others, so
 * two that start at once may both give up, but never both go on. A lock that only went stale with time would make
 * a restore wait after a kill, and would let one in while the first writer was merely suspended.
 */
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readlinkSync, rmSync, statSync, utimes, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { readProcess } from "../system/process-table.js";

const CLAIM = /^\.lock-(\w+)-(\d+)-(\d+)-(\d+)-\w+$/;
const HEARTBEAT_MS = 5000;
/** We cannot see another host's processes, so its claim counts until it has gone untouched for this long. */
const STALE_MS = 60_000;

/** Names the processes that we can see. A container has its own. */
function hostKey(): string {
  const pids = existsSync("/proc/self/ns/pid")
    ? readlinkSync("/proc/self/ns/pid")
    : randomBytes(8).toString("hex");
  return createHash("sha256").update(`${hostname()} ${pids}`).digest("hex").slice(0, 12);
}

export function lockFolder(folder: string, writer: "sweep" | "run"): Disposable {
  const host = hostKey();
  // With the inode in it, a claim that was copied along with its folder does not count.
  const inode = String(statSync(folder, { bigint: true }).ino);
  const startTime = readProcess(process.pid)?.startTime ?? 0;
  const own = [".lock", host, process.pid, startTime, inode, randomBytes(4).toString("hex")].join("-");

  const holderOf = (name: string): string | undefined => {
    const [, itsHost, pid, itsStart, itsInode] = CLAIM.exec(name)!;
    if (itsHost === host) {
      const alive = itsInode === inode && readProcess(Number(pid))?.startTime === Number(itsStart);
      return alive ? `in process ${pid}. Wait for it, or use another name` : undefined;
    }
    const touched = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return Date.now() - touched < STALE_MS
      ? "on another host. If it was killed, try again in a minute"
      : undefined;
  };

  const path = join(folder, own);
  writeFileSync(path, "");
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  const unlock = () => {
    clearInterval(heartbeat);
    rmSync(path, { force: true });
  };

  for (const name of readdirSync(folder).filter((name) => name !== own && CLAIM.test(name))) {
    const holder = holderOf(name);
    if (holder) {
      unlock();
      throw new Error(`Another ${writer} is writing to ${folder}, ${holder}.`);
    }
    rmSync(join(folder, name), { force: true });
  }
  return { [Symbol.dispose]: unlock };
}
