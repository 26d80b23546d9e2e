import { format } from "node:util";
import { TorchDistributor } from "torch-distributor";
import { initProcessGroup, type ProcessGroup, type ProcessGroupOptions } from "torch-distributor/distributed";

export const hostBackends = ["shm", "gloo"] as const;

/** Runs `body` on real ranks that share a group, and gives each rank's result. */
export function onRanks<Result>(
  numProcesses: number,
  options: ProcessGroupOptions,
  body: (group: ProcessGroup) => Result | Promise<Result>,
): Promise<Result[]> {
  return new TorchDistributor({ numProcesses, stdio: "silent", timeoutMs: 110_000 }).runAll(async () =>
    body(await initProcessGroup({ timeoutMs: 60_000, ...options })),
  );
}

/** What `action` threw, as one line that a test can match. */
export async function thrownBy(action: () => unknown): Promise<string> {
  try {
    await action();
    return "nothing was thrown";
  } catch (error) {
    const { name, code, message } = error as NodeJS.ErrnoException;
    return `${code ?? name}: ${message}`;
  }
}

/** What `action` gave, and what it warned of. For code on a rank, which has no vitest to spy with. */
export function withWarnings<Result>(action: () => Result): { result: Result; warnings: string[] } {
  const { warn } = console;
  const warnings: string[] = [];
  console.warn = (...args: unknown[]) => void warnings.push(format(...args));
  try {
    return { result: action(), warnings };
  } finally {
    console.warn = warn;
  }
}
