/** The process table in Linux's /proc. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { constants } from "node:os";
import type { ProcessEntry, ProcessTable } from "./process-table.js";

function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function read(pid: number): ProcessEntry | undefined {
  const stat = readProc(pid, "stat");
  // The name comes before these fields, in brackets, and may itself hold brackets and spaces.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (stat === "" || fields[0] === "Z") return undefined;
  return { pid, parent: Number(fields[1]), group: Number(fields[2]), startTime: Number(fields[19]) };
}

export const procTable: ProcessTable = {
  read,
  list: () => readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && read(Number(name))) || []),
  commandLineOf: (pid) => readProc(pid, "cmdline").split("\0"),
  programOf(pid) {
    try {
      return readlinkSync(`/proc/${pid}/exe`);
    } catch {
      return "";
    }
  },
  startedWithVariable: (pid, name, value) => `\0${readProc(pid, "environ")}`.includes(`\0${name}=${value}\0`),
};

/** False wherever there is no /proc, since macOS's `ps` does not tell. */
export function handlesSignal(pid: number, signal: NodeJS.Signals): boolean {
  const mask = /^SigCgt:\s*(\w+)/m.exec(readProc(pid, "status"))?.[1] ?? "0";
  return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

/** Whether it is inside system call 0, which is `read`, on descriptor 0. False wherever there is no /proc. */
export const isReadingStdin = (pid: number): boolean => readProc(pid, "syscall").startsWith("0 0x0 ");
