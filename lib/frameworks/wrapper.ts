import type { Context } from "../protocol/rank.js";

/** One process of a job. */
export interface Peer {
  role: string;
  rank: number;
  /** The address of its host. */
  address: string;
}

/** One process's place in one attempt of a job. */
export interface Place extends Omit<Context, "config"> {
  role: string;
  /** Every process of the job, this one included, in rank order. */
  peers: readonly Peer[];
  numNodes: number;
  /** Rank 0's host, and a port there that is held for this attempt. Bind it with SO_REUSEADDR. */
  masterAddr: string;
  masterPort: number;
  runId: string;
  maxRestarts: number;
}

/** What the user asked to run: their file, or the file that runs their callable. */
export interface Entry {
  /** What runs it. `"program"` is an executable that runs by itself. */
  kind: "node" | "python" | "program";
  path: string;
  args: readonly string[];
  /** The plain command for it: the interpreter with its flags, then `path` and `args`. */
  argv: readonly string[];
}

export interface Command {
  argv: readonly string[];
  /** Added to the host's environment. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
}

/** Says how a framework wants each process started. It starts nothing itself. */
export interface FrameworkWrapper {
  name: string;
  /** Each process must be one that MPI started, as it is going to call `MPI_Init`. */
  needsMpi?: boolean;
  command(place: Place, entry: Entry): Command;
}
