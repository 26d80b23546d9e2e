import type { Context } from "../../protocol/rank.js";

/** Consecutive ranks that do the same work. */
export interface Role {
  name: string;
  count: number;
  /**
   * Its processes never exit by themselves and return no value. They are stopped when all the others have succeeded.
   */
  isService?: boolean;
  /** Its processes get no GPU. */
  cpuOnly?: boolean;
}

/** One process of a job. */
export interface Peer {
  role: string;
  rank: number;
  /** The address of its host. */
  address: string;
  /** For a wrapper that `needsPorts`, one that is held for this process. Bind it with SO_REUSEADDR. */
  port?: number;
}

/** One process's place in one attempt of a job. */
export interface Place extends Omit<Context, "config"> {
  role: string;
  /** This process's index among those of its role. */
  roleRank: number;
  /** Where the wrapper's `files` are on this host. */
  folder: string;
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
  /** Each process is going to listen, on a port that its peers must know beforehand. */
  needsPorts?: boolean;
  /** Divides the job's ranks, in their order. Throws if there are too few. */
  roles?(numProcesses: number): Role[];
  /** Text files for each host, by name. `cwd` is the job's, on the driver. */
  files?(cwd: string): Record<string, string>;
  command(place: Place, entry: Entry): Command;
}
