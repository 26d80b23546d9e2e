/** What we read of other processes. Without Linux's /proc the table is empty. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { constants } from "node:os";

export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  /** In clock ticks since boot. With the pid, it tells a process from a later one that got the same pid. */
  startTime: number;
}

function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

export function readProcess(pid: number): ProcessEntry | undefined {
  const stat = readProc(pid, "stat");
  // The name comes before these fields, in brackets, and may itself hold brackets and spaces.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (stat === "" || fields[0] === "Z") return undefined;
  return { pid, parent: Number(fields[1]), group: Number(fields[2]), startTime: Number(fields[19]) };
}

export function listProcesses(): ProcessEntry[] {
  if (process.platform !== "linux") return [];
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && readProcess(Number(name))) || []);
}

export const isRunning = ({ pid, startTime }: ProcessEntry): boolean =>
  readProcess(pid)?.startTime === startTime;

export const commandLineOf = (pid: number): string[] => readProc(pid, "cmdline").split("\0");

/** By its program, since a process that runs a script has the script's name. */
export function isShell(pid: number): boolean {
  try {
    return /\/((ba|da|k|z)?sh|busybox)$/.test(readlinkSync(`/proc/${pid}/exe`));
  } catch {
    return false;
  }
}

export function handlesSignal(pid: number, signal: NodeJS.Signals): boolean {
  const mask = /^SigCgt:\s*(\w+)/m.exec(readProc(pid, "status"))?.[1] ?? "0";
  return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

/** Whether it is inside system call 0, which is `read`, on descriptor 0. */
export const isReadingStdin = (pid: number): boolean => readProc(pid, "syscall").startsWith("0 0x0 ");

export function startedWithVariable(pid: number, name: string, value: string): boolean {
  return `\0${readProc(pid, "environ")}`.includes(`\0${name}=${value}\0`);
}
