/** What we read of other processes. Without Linux's /proc the table is empty. */
import { readdirSync, readFileSync } from "node:fs";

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

export function startedWithVariable(pid: number, name: string, value: string): boolean {
  return `\0${readProc(pid, "environ")}`.includes(`\0${name}=${value}\0`);
}
