/** What we read of other processes: from Linux's /proc, or else from `ps`, as on macOS. */
import { existsSync } from "node:fs";
import { procTable } from "./proc-table.js";
import { psTable } from "./ps-table.js";

export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  /** Only for comparing. With the pid, it tells a process from a later one that got the same pid. */
  startTime: number;
}

/** Of a process that has ended, or that we may not look at, each of these gives nothing. */
export interface ProcessTable {
  read(pid: number): ProcessEntry | undefined;
  list(): ProcessEntry[];
  commandLineOf(pid: number): string[];
  /** The path of its executable. */
  programOf(pid: number): string;
  /** For a process that `list` has just given. */
  startedWithVariable(pid: number, name: string, value: string): boolean;
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** Linux's own `ps` needs /proc too. Without both, we can tell only whether a process exists. */
const noTable: ProcessTable = {
  read: (pid) => (exists(pid) ? { pid, parent: 0, group: pid, startTime: 0 } : undefined),
  list: () => [],
  commandLineOf: () => [],
  programOf: () => "",
  startedWithVariable: () => false,
};

const tables = { proc: procTable, ps: psTable, none: noTable };
let source: keyof typeof tables | undefined;

export function processTableSource(): keyof typeof tables {
  return (source ??= existsSync("/proc/self/stat") ? "proc" : psTable.read(process.pid) ? "ps" : "none");
}

const table = () => tables[processTableSource()];

export const readProcess = (pid: number): ProcessEntry | undefined => table().read(pid);
export const listProcesses = (): ProcessEntry[] => table().list();
export const commandLineOf = (pid: number): string[] => table().commandLineOf(pid);

export const startedWithVariable = (pid: number, name: string, value: string): boolean =>
  table().startedWithVariable(pid, name, value);

/** A driver polls this, and starting `ps` each time would stall its event loop. */
export const isRunning = ({ pid, startTime }: ProcessEntry): boolean =>
  processTableSource() === "proc" ? readProcess(pid)?.startTime === startTime : exists(pid);

/** By its program, since a process that runs a script has the script's name. */
export const isShell = (pid: number): boolean =>
  /(^|\/)((ba|da|k|z)?sh|busybox)$/.test(table().programOf(pid));

export { handlesSignal, isReadingStdin } from "./proc-table.js";
