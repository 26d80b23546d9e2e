/** The process table as macOS's `ps` prints it. */
import { spawnSync } from "node:child_process";
import type { ProcessEntry, ProcessTable } from "./process-table.js";

interface Row {
  entry: ProcessEntry;
  /** The words of the command line, with spaces between them. After -E, the environment follows. */
  command: string;
}

const COLUMNS = ["pid", "ppid", "pgid", "stat", "lstart", "args"].flatMap((name) => ["-o", `${name}=`]);
/** Such as "  412   398   412 Ss   Mon Mar  2 09:16:51 2026     python3 train.py". A zombie's does not match. */
const ROW = /^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +\w{3} (\w{3} +\d+ [\d:]{8} \d{4}) +(.*)$/gm;

export function parseRows(output: string): Row[] {
  return Array.from(output.matchAll(ROW), ([, pid, parent, group, start, command]) => ({
    entry: {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      startTime: Date.parse(`${start} UTC`) / 1000,
    },
    command: command!,
  }));
}

function ps(...selection: string[]): Row[] {
  const { stdout } = spawnSync("ps", ["-ww", ...selection, ...COLUMNS], {
    // An app that was started from the desktop, or a job with its own PATH, may lack the system's folders.
    env: { PATH: [process.env.PATH, "/bin"].filter(Boolean).join(":"), LC_ALL: "C", TZ: "UTC0" },
    stdio: ["ignore", "pipe", "ignore"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  // There is no stdout if `ps` could not be started.
  return parseRows(stdout || "");
}

const rowOf = (pid: number): Row | undefined => ps("-p", String(pid))[0];

/** `ps` does not show where an argument ends, but all that follows a shell's -c is taken for its script. */
function commandLineOf(pid: number): string[] {
  const command = rowOf(pid)?.command ?? "";
  return /^(\S+) (-c) (.*)/.exec(command)?.slice(1) ?? command.split(" ");
}

/** From the last listing, so that asking about each process does not start a `ps` for each. */
let environments = new Map<number, string>();

export const psTable: ProcessTable = {
  read: (pid) => rowOf(pid)?.entry,
  list() {
    const rows = ps("-A", "-E");
    environments = new Map(rows.map(({ entry, command }) => [entry.pid, `${command} `]));
    return rows.map(({ entry }) => entry);
  },
  commandLineOf,
  programOf: (pid) => commandLineOf(pid)[0]!,
  startedWithVariable(pid, name, value) {
    // Each `ps` has its own way to spell what is not printable ASCII.
    const parts = ` ${name}=${value} `.split(/[^ -~]+/).map((part) => part.replaceAll(/\W/g, "\\$&"));
    return RegExp(parts.join(".+?")).test(environments.get(pid) ?? "");
  },
};
