import { createHash } from "node:crypto";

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
] as const;

export interface Scenario {
  folder: string;
  numProcesses: number;
  backend: "shm" | "gloo";
  steps: number;
  maxRestarts: number;
  trapsSigterm: boolean;
  fault: (typeof FAULTS)[number];
  faultyRank: number;
  /** For a fault in a rank, from the start of its function; for the others, from the start of the job. */
  faultAtMs: number;
}

export interface Outcome {
  totals?: number[];
  reason?: string;
  rank?: number;
  message?: string;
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
  const inRank = fault in RANK_FAULT_MESSAGES || fault === "kill-agent";
  return {
    folder,
    numProcesses,
    backend: below(2, "backend") ? "shm" : "gloo",
    steps: 40,
    maxRestarts: below(2, "restarts"),
    trapsSigterm: below(4, "trap") === 0,
    fault,
    faultyRank: below(numProcesses, "victim"),
    faultAtMs: below(inRank ? 400 : 1500, "moment"),
  };
}

/** Whether this is how the scenario should end. A fault may come too late to strike. */
export function isRight(
  scenario: Scenario,
  struck: boolean,
  { totals, reason, rank, message }: Outcome,
): boolean {
  const { fault, numProcesses, steps, maxRestarts, faultyRank } = scenario;
  const rankFault = RANK_FAULT_MESSAGES[fault];
  if (struck && rankFault && maxRestarts === 0) {
    return reason === "failed" && rank === faultyRank && message!.includes(rankFault);
  }
  if (!totals) return reason === REASONS[fault] && rank === undefined;
  const sumUpTo = (last: number) => (last * (last + 1)) / 2;
  return (
    totals.length === numProcesses &&
    totals.every((total) => total === sumUpTo(steps) * sumUpTo(numProcesses))
  );
}
