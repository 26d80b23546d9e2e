import { createHash } from "node:crypto";

/** These strike an elastic job of two nodes, each in namespaces of its own. */
export const NODE_FAULTS = ["short-cut", "long-cut", "lost-node", "late-node"] as const;

const FAULTS = [
  "none",
  "throw",
  "exit",
  "kill-rank",
  "kill-agent",
  "timeout",
  "abort",
  "kill-driver",
  "interrupt-driver",
  "full-disk",
  "second-job",
  ...NODE_FAULTS,
] as const;

export const STEPS_PER_CHECKPOINT = 5;

export interface Scenario {
  folder: string;
  numProcesses: number;
  backend: "shm" | "gloo";
  steps: number;
  maxRestarts: number;
  trapsSigterm: boolean;
  /** If not, rank 0 awaits neither `saveSafetensors` nor `report`. */
  awaitsSaves: boolean;
  /** Whether every rank adds a file to each checkpoint. */
  sharded: boolean;
  /** With a `storagePath` and a `logDir`. */
  keepsFiles: boolean;
  fault: (typeof FAULTS)[number];
  faultyRank: number;
  /** For a fault in a rank, from the start of its function; for the others, from the start of the job or its ranks. */
  faultAtMs: number;
}

export interface Outcome {
  totals?: number[];
  reason?: string;
  rank?: number;
  message?: string;
  /** Of the job that was started on the same `storagePath`. */
  second?: Outcome;
}

const RANK_FAULT_MESSAGES: Partial<Record<Scenario["fault"], string>> = {
  throw: "injected",
  exit: "code 7",
  "kill-rank": "SIGKILL",
};
const REASONS: Partial<Record<Scenario["fault"], string>> = {
  "kill-agent": "host-lost",
  timeout: "timeout",
  abort: "aborted",
};

export function drawScenario(seed: string, folder: string): Scenario {
  const below = (limit: number, name: string) =>
    createHash("sha256").update(`${seed} ${name}`).digest().readUInt32LE() % limit;
  const numProcesses = 2 + below(2, "ranks");
  const fault = FAULTS[below(FAULTS.length, "fault")]!;
  const inRank = fault in RANK_FAULT_MESSAGES || fault === "kill-agent" || fault === "full-disk";
  return {
    folder,
    numProcesses,
    backend: below(2, "backend") ? "shm" : "gloo",
    steps: 40,
    maxRestarts: below(2, "restarts"),
    trapsSigterm: below(4, "trap") === 0,
    awaitsSaves: below(2, "await") === 0,
    sharded: below(2, "shards") === 0,
    keepsFiles: fault === "full-disk" || fault === "second-job" || below(2, "files") === 0,
    fault,
    faultyRank: below(numProcesses, "victim"),
    faultAtMs: below(inRank ? 400 : 1500, "moment"),
  };
}

export function totalAfter(step: number, { numProcesses }: Scenario): number {
  const sumUpTo = (last: number) => (last * (last + 1)) / 2;
  return sumUpTo(step) * sumUpTo(numProcesses);
}

/** A second job is refused, or came after the first and had nothing left to do. */
function isRightSecond(scenario: Scenario, second: Outcome | undefined): boolean {
  if (second?.totals) return isRight({ ...scenario, fault: "none" }, false, second);
  return second?.message?.includes("Another job is writing") === true;
}

/** Whether this is how the scenario should end. A fault may come too late to strike. */
export function isRight(
  scenario: Scenario,
  struck: boolean,
  { totals, reason, rank, message, second }: Outcome,
): boolean {
  const { fault, numProcesses, steps, maxRestarts, faultyRank } = scenario;
  const rankFault = RANK_FAULT_MESSAGES[fault];
  if (struck && rankFault && maxRestarts === 0) {
    return reason === "failed" && rank === faultyRank && message!.includes(rankFault);
  }
  if (fault === "second-job" && !isRightSecond(scenario, second)) return false;
  if (!totals && fault === "full-disk")
    return struck && (rank === 0 || scenario.sharded) && /not committed: .*ENOSPC/.test(message!);
  if (!totals) return reason === REASONS[fault] && rank === undefined;
  return totals.length === numProcesses && totals.every((total) => total === totalAfter(steps, scenario));
}
