/** The main thread's side of `status`. A training loop may never yield, so status-thread.ts answers for it. */
import { isMainThread, Worker } from "node:worker_threads";
import { Variable } from "../protocol/rank.js";
import type { GroupProgress } from "./progress.js";

export interface StatusThreadData {
  socket: string;
  rank: number;
}

export type StatusMessage =
  | { type: "group"; progress: GroupProgress }
  | { type: "group-closed"; id: string }
  | { type: "stack"; text: string };

/** The key, as a symbol, of the function on `process` that the status thread has the main thread call. */
export const SEND_STACK = "torch-distributor.sendStack";
const MAX_FRAMES = 60;

/** The addon writes to their counters, which must therefore live until the group is closed. */
const groups = new Set<GroupProgress>();
let thread: Worker | undefined;
let ownRank: number | undefined;

const tellThread = (message: StatusMessage) => thread?.postMessage(message);

/** An error's stack has been through the source maps, so it has the lines of the user's TypeScript. */
function sendStack(): void {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = MAX_FRAMES;
  const error = new Error();
  Error.stackTraceLimit = limit;
  tellThread({ type: "stack", text: String(error.stack) });
}

export function startStatusThread(): void {
  const { [Variable.statusRank]: rank, [Variable.socket]: socket } = process.env;
  if (!rank || !socket || !isMainThread) return;
  delete process.env[Variable.statusRank];
  ownRank = Number(rank);
  const workerData: StatusThreadData = { socket, rank: ownRank };
  try {
    // With none of the rank's flags, it loads no TypeScript hooks, opens no debugger and writes no profile.
    const options = { workerData, execArgv: [], env: {}, stdout: true, stderr: true };
    thread = new Worker(new URL("status-thread.js", import.meta.url), options).on("error", () => {});
    thread.unref();
    Object.defineProperty(process, Symbol.for(SEND_STACK), { value: sendStack });
  } catch {
    // Node's permission model forbids threads. The rank then trains as ever, and shows no stack.
  }
}

/** Shows a group in this rank's status, until the result is disposed of. `rank` is ours among its `ranks`. */
export function showGroup(progress: GroupProgress, rank: number): Disposable {
  groups.add(progress);
  // A group that numbers its ranks in its own way would name the wrong ones.
  if (rank === ownRank) tellThread({ type: "group", progress });
  return {
    [Symbol.dispose]() {
      if (groups.delete(progress)) tellThread({ type: "group-closed", id: progress.id });
    },
  };
}
