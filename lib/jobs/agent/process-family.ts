import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Variable } from "../../protocol/rank.js";
import {
  commandLineOf,
  isRunning,
  isShell,
  listProcesses,
  type ProcessEntry,
  processTableSource,
  readProcess,
  startedWithVariable,
} from "../../support/system/process-table.js";

const POLL_MS = 20;
/** How long a rank's descendants have to notice its end by themselves, and to clean up after it. */
const ORPHAN_GRACE_MS = 300;
/** These remove a rank's shared memory and semaphores once its last process is gone. They take up to 2 seconds. */
const CLEANER = /torch_shm_manager|multiprocessing\.resource_tracker/;
const CLEANER_TIMEOUT_MS = 5000;
/** A process that is stuck in a driver or a dead file system outlasts SIGKILL, and waiting for it helps nobody. */
const UNKILLABLE_AFTER_MS = 10_000;
/** In the workspace: the ids of the ranks' process groups. */
const GROUPS_FILE = "process-groups";

/** Returns whether anything was there to receive it. A negative pid names a process group. */
export function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** A suspended process acts on no signal but SIGKILL. */
function signalAndWake(pid: number, signal: NodeJS.Signals): void {
  if (sendSignal(pid, signal)) sendSignal(pid, "SIGCONT");
}

const isCleaner = ({ pid }: ProcessEntry) => CLEANER.test(commandLineOf(pid).join(" "));

/**
 * A job's ranks and all that descends from them. Each rank leads a process group. A descendant that left the group
 * is known by its parent, or, once it is an orphan, by the workspace variable that it inherited. With no process table,
 * only the groups are known.
 */
export class ProcessFamily {
  readonly #workspace?: string;
  readonly #isExcluded: (group: number) => boolean;
  readonly #groups = new Set<number>();
  readonly #startTimes = new Map<number, number>();
  readonly #notBefore = readProcess(process.pid)?.startTime ?? 0;
  #isGone = false;

  /** `isExcluded` names the process groups that have the workspace variable, and yet are no part of the family. */
  constructor(workspace?: string, isExcluded: (group: number) => boolean = () => false) {
    this.#workspace = workspace;
    this.#isExcluded = isExcluded;
  }

  /** The family that a killed agent has left behind. */
  static leftIn(workspace: string): ProcessFamily {
    const family = new ProcessFamily(workspace);
    try {
      const groups = readFileSync(join(workspace, GROUPS_FILE), "utf8").match(/\d+(?=\n)/g) ?? [];
      for (const group of groups) family.#groups.add(Number(group));
    } catch {
      // With /proc there is no such file.
    }
    return family;
  }

  addGroup(leader: number): void {
    this.#groups.add(leader);
    this.#recordGroups();
  }

  /** The kernel may reuse an empty group's id, and we must not signal an unrelated process. */
  forgetEmptyGroups(): void {
    const empty = [...this.#groups].filter((group) => !sendSignal(-group, 0));
    for (const group of empty) this.#groups.delete(group);
    if (empty.length > 0) this.#recordGroups();
  }

  /**
   * Signals each member once. The ranks come first, since one that saves on a signal may still need its data loader's
   * workers. A rank without a `signal` is ending by itself. Descendants get `theirs` when their rank has ended.
   */
  async stop(
    ranks: { pid: number; signal?: NodeJS.Signals; exited: Promise<unknown> }[],
    theirs: NodeJS.Signals,
  ): Promise<void> {
    const members = this.#members();
    await Promise.all(
      ranks.map(async ({ pid, signal, exited }) => {
        const programs = signal ? programsOfShell(pid, members) : [];
        if (signal) for (const each of [pid, ...programs.map(({ pid }) => pid)]) signalAndWake(each, signal);
        await exited;
        while (programs.some(isRunning)) await sleep(POLL_MS);
        await sleep(ORPHAN_GRACE_MS, undefined, { ref: false });
        this.#signalGroup(pid, theirs, this.#members());
      }),
    );
    this.#signalStrays(theirs, this.#members());
  }

  /** Signals all members at the same time. */
  signal(signal: NodeJS.Signals): void {
    const members = this.#members();
    for (const group of this.#groups) this.#signalGroup(group, signal, members);
    this.#signalStrays(signal, members);
  }

  /** Resolves when no member is left. From the time that `killAt` gives, it kills those that it finds. */
  async gone(killAt: () => number): Promise<void> {
    let lastBusy = performance.now();
    for (let members; (members = this.#members()).length > 0; await sleep(POLL_MS)) {
      const now = performance.now();
      if (!members.every(isCleaner)) lastBusy = now;
      if (now >= killAt()) this.signal("SIGKILL");
      if (now - lastBusy > CLEANER_TIMEOUT_MS) for (const { pid } of members) sendSignal(pid, "SIGKILL");
      if (now - Math.min(killAt(), lastBusy) > UNKILLABLE_AFTER_MS) break;
    }
    this.#isGone = true;
  }

  /** For `leftIn`. Without /proc, the ranks' environments may be hidden, and with them the workspace variable. */
  #recordGroups(): void {
    if (this.#workspace === undefined || processTableSource() === "proc") return;
    try {
      const lines = Array.from(this.#groups, (group) => `${group}\n`);
      writeFileSync(join(this.#workspace, GROUPS_FILE), lines.join(""));
    } catch {
      // The record matters only if the agent is killed, so a full disk is no reason to stop the job.
    }
  }

  #signalGroup(group: number, signal: NodeJS.Signals, members: ProcessEntry[]): void {
    if (this.#isGone || !this.#groups.has(group)) return;
    const own = members.filter((member) => member.group === group);
    // As a whole if it can be, which also reaches a process that is being forked just now.
    if (!own.some(isCleaner)) return signalAndWake(-group, signal);
    for (const member of own) if (!isCleaner(member)) signalAndWake(member.pid, signal);
  }

  #signalStrays(signal: NodeJS.Signals, members: ProcessEntry[]): void {
    for (const member of members)
      if (!this.#groups.has(member.group) && !isCleaner(member)) signalAndWake(member.pid, signal);
  }

  #members(): ProcessEntry[] {
    // The next attempt's ranks have the same workspace variable.
    if (this.#isGone) return [];
    this.forgetEmptyGroups();
    if (processTableSource() === "none")
      return Array.from(this.#groups, (group) => ({ pid: group, parent: 0, group, startTime: 0 }));
    const candidates = listProcesses().filter(
      ({ startTime, group }) => startTime >= this.#notBefore && !this.#isExcluded(group),
    );
    const members = new Set(candidates.filter((entry) => this.#isMember(entry)));
    for (const { pid, startTime } of members) {
      this.#startTimes.set(pid, startTime);
      for (const child of candidates) if (child.parent === pid) members.add(child);
    }
    return [...members];
  }

  #isMember({ pid, group, startTime }: ProcessEntry): boolean {
    return (
      this.#groups.has(group) ||
      this.#startTimes.get(pid) === startTime ||
      (this.#workspace !== undefined && startedWithVariable(pid, Variable.workspace, this.#workspace))
    );
  }
}

/** A shell passes no signal on, so where a rank is one, the programs that it runs count as the rank too. */
function programsOfShell(pid: number, members: ProcessEntry[]): ProcessEntry[] {
  if (!isShell(pid)) return [];
  const children = members.filter(({ parent }) => parent === pid);
  return children.flatMap((child) => [child, ...programsOfShell(child.pid, members)]);
}
