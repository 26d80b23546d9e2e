/**
 * Keeps a second writer out of a folder. Each one leaves a claim there and then looks for the claims of others, so
 * two that start at once may both give up, but never both go on. A lock that only went stale with time would make
 * a restore wait after a kill, and would let one in while the first writer was merely suspended.
 */
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readlinkSync, rmSync, statSync, utimes, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { processTableSource, readProcess } from "../system/process-table.js";

/** The host, pid, start time, the folder's inode, a random part, and the parent's pid if the writer ends with it. */
export const CLAIM = /^\.lock-(\w+)-(\d+)-(\d+)-(\d+)-[^\W_]+(?:_(\d+))?$/;
export const HEARTBEAT_MS = 5000;
/** We cannot see another host's processes, so its claim counts until it has gone untouched for this long. */
const STALE_MS = 60_000;

/** Names the processes that we can see. A container has its own. */
function hostKey(): string {
  let pids = randomBytes(8).toString("hex");
  if (existsSync("/proc/self/ns/pid")) pids = readlinkSync("/proc/self/ns/pid");
  // macOS has no containers, so there the host's name is enough.
  else if (processTableSource() === "ps") pids = "";
  return createHash("sha256").update(`${hostname()} ${pids}`).digest("hex").slice(0, 12);
}

export interface LockOptions {
  /** This process writes for its parent, and ends soon after the parent does. */
  endsWithParent?: boolean;
}

/** A writer that has the folder. */
export interface Holder {
  /** The name of its file. */
  claim: string;
  /** Whether we can see its process. */
  isLocal: boolean;
  /** The process that the user knows it by. */
  pid: number;
  /** It ends with its parent, and that is gone. */
  isEnding: boolean;
  /** Its last heartbeat, in epoch milliseconds. */
  touchedAt: number;
}

export type LockResult<Lock = Disposable> =
  { lock: Lock; holder?: undefined } | { lock?: undefined; holder: Holder };

/** The name of a claim of this process. */
export function newClaim({ endsWithParent }: LockOptions, inode = "0"): string {
  const startTime = readProcess(process.pid)?.startTime ?? 0;
  const suffix = randomBytes(4).toString("hex") + (endsWithParent ? `_${process.ppid}` : "");
  return [".lock", hostKey(), process.pid, startTime, inode, suffix].join("-");
}

/** Who made another `claim` than our `own`. Undefined if it no longer counts. */
export function holderOf(claim: string, touchedAt: number, own: string): Holder | undefined {
  const [, host, pid, startTime, inode, parent] = CLAIM.exec(claim)!;
  const [, ownHost, , , ownInode] = CLAIM.exec(own)!;
  const holder = { claim, isLocal: host === ownHost, pid: Number(parent ?? pid), isEnding: false, touchedAt };
  if (!holder.isLocal) return Date.now() - touchedAt < STALE_MS ? holder : undefined;
  const writer = readProcess(Number(pid));
  // A claim that was copied along with its folder names another inode.
  if (inode !== ownInode || writer?.startTime !== Number(startTime)) return undefined;
  return { ...holder, isEnding: parent !== undefined && writer.parent !== Number(parent) };
}

const inodeOf = (folder: string) => String(statSync(folder, { bigint: true }).ino);

function otherClaims(folder: string, own: string): [claim: string, holder: Holder | undefined][] {
  const claims = readdirSync(folder).filter((name) => name !== own && CLAIM.test(name));
  return claims.map((claim) => {
    const touchedAt = statSync(join(folder, claim), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return [claim, holderOf(claim, touchedAt, own)];
  });
}

/** Whether some process, this one included, has the folder. */
export function isLocked(folder: string): boolean {
  return otherClaims(folder, newClaim({}, inodeOf(folder))).some(([, holder]) => holder);
}

export function tryLock(folder: string, options: LockOptions = {}): LockResult {
  const own = newClaim(options, inodeOf(folder));
  const path = join(folder, own);
  writeFileSync(path, "");
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  const unlock = () => {
    clearInterval(heartbeat);
    rmSync(path, { force: true });
  };

  try {
    for (const [claim, holder] of otherClaims(folder, own)) {
      if (holder) {
        unlock();
        return { holder };
      }
      rmSync(join(folder, claim), { force: true });
    }
  } catch (error) {
    unlock();
    throw error;
  }
  return { lock: { [Symbol.dispose]: unlock } };
}

export function lockFolder(folder: string, writer: "sweep" | "run"): Disposable {
  const { lock, holder } = tryLock(folder);
  if (lock) return lock;
  const where = holder.isLocal
    ? `in process ${holder.pid}. Wait for it, or use another name`
    : "on another host. If it was killed, try again in a minute";
  throw new Error(`Another ${writer} is writing to ${folder}, ${where}.`);
}
