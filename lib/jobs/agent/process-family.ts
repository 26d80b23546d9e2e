import { setTimeout as sleep } from "node:timers/promises";
import { Variable } from "../../protocol/rank.js";
import {
  listProcesses,
  type ProcessEntry,
  readProcess,
  startedWithVariable,
} from "../../support/system/process-table.js";

const POLL_MS = 20;
/** A process that is stuck in a driver or a dead file system outlasts SIGKILL, and waiting for it helps nobody. */
const UNKILLABLE_AFTER_MS = 10_000;

/** Returns whether anything was there to receive it. A negative pid names a process group. */
export function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/**
 * A job's ranks and all that descends from them. Each rank leads a process group. A descendant that left the group
 * is known by its parent, or, once it is an orphan, by the workspace variable that it inherited.
 */
export class ProcessFamily {
  readonly #workspace?: string;
  readonly #groups = new Set<number>();
  readonly #startTimes = new Map<number, number>();
  readonly #notBefore = readProcess(process.pid)?.startTime ?? 0;

  constructor(workspace?: string) {
    this.#workspace = workspace;
  }

  addGroup(leader: number): void {
    this.#groups.add(leader);
  }

  /** The kernel may reuse an empty group's id, and we must not signal an unrelated process. */
  forgetEmptyGroups(): void {
    for (const group of this.#groups) if (!sendSignal(-group, 0)) this.#groups.delete(group);
  }

  /** Signals each member once, except those in the process groups `spared`. */
  signal(signal: NodeJS.Signals, spared: readonly number[] = []): void {
    const strays = this.#members().filter(({ group }) => !this.#groups.has(group));
    const groups = [...this.#groups].filter((group) => !spared.includes(group));
    for (const target of [...groups.map((group) => -group), ...strays.map(({ pid }) => pid)]) {
      // A suspended process acts on no signal but SIGKILL.
      if (sendSignal(target, signal)) sendSignal(target, "SIGCONT");
    }
  }

  /** Resolves when no member is left. From the time that `killAt` gives, it kills those that it finds. */
  async gone(killAt: () => number): Promise<void> {
    while (this.#members().length > 0) {
      const overdue = performance.now() - killAt();
      if (overdue >= 0) this.signal("SIGKILL");
      if (overdue > UNKILLABLE_AFTER_MS) return;
      await sleep(POLL_MS);
    }
  }

  #members(): ProcessEntry[] {
    this.forgetEmptyGroups();
    const candidates = listProcesses().filter(({ startTime }) => startTime >= this.#notBefore);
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
