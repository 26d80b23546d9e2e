/** How a rank learns of its job and talks to its agent. python/torch_distributor speaks the same protocol. */
import type { ErrorRecord } from "./error-file.js";
import type { EnvChanges, RankActivity } from "./messages.js";

export const Variable = {
  /** The rank's `Context`, as JSON. */
  context: "TORCH_DISTRIBUTOR_CONTEXT",
  /** The agent's Unix socket, which answers each line of `RankRequest` with a line of `RankReply`. */
  socket: "TORCH_DISTRIBUTOR_SOCKET",
  /** The agent's workspace. It also marks a process as one of the job's. */
  workspace: "TORCH_DISTRIBUTOR_WORKSPACE",
  /** Where a callable's value goes. Unset where nobody wants it. */
  resultFile: "TORCH_DISTRIBUTOR_RESULT_FILE",
  /** Set when the value is stored for a process that has yet to start, which knows none of the driver's classes. */
  storesResult: "TORCH_DISTRIBUTOR_STORES_RESULT",
  /** The rank for which this process is to answer `status`. The first to see it removes it, so that its children do not. */
  statusRank: "TORCH_DISTRIBUTOR_STATUS_RANK",
  /** Set when the process may stay for another run once its function has returned. */
  reuse: "TORCH_DISTRIBUTOR_REUSE",
  /** Under `standbyRanks`: "gets-one" for a rank, and "is-one" for its standby. Python removes it as it starts. */
  standby: "TORCH_DISTRIBUTOR_STANDBY",
  /** Set when every rank of the job runs Node, so that they may use the shared-memory backend. */
  allNode: "TORCH_DISTRIBUTOR_ALL_NODE",
  /** The driver sets it for `fastPython`. The agent makes it the path of its Node, which Python needs to find the addon. */
  fastPython: "TORCH_DISTRIBUTOR_FAST_PYTHON",
  /** Set when the first host's agent serves the store: its `AgentStore`, as JSON. Scripts often change MASTER_PORT. */
  store: "TORCH_DISTRIBUTOR_STORE",
  /** Carries NODE_OPTIONS past the agent, which has no use for the driver's loaders or debugger. */
  nodeOptions: "TORCH_DISTRIBUTOR_NODE_OPTIONS",
  /** What an agent that an engine starts needs to find its driver, as JSON. It holds the token, so ranks do not inherit it. */
  invitation: "TORCH_DISTRIBUTOR_INVITATION",
  /** Set when MPI started the agent and its one rank is to call MPI_Init, so that the rank needs the agent's PMI_FD. */
  mpiProcess: "TORCH_DISTRIBUTOR_MPI_PROCESS",
  /** Set for an agent whose engine has brought data: JSON with a list of files for each local rank. */
  dataFiles: "TORCH_DISTRIBUTOR_DATA_FILES",
  /** How many jobs this process is inside. */
  depth: "TORCH_DISTRIBUTOR_DEPTH",
} as const;

export interface AgentStore {
  address: string;
  port: number;
}

export function agentStoreIn(env: Record<string, string | null | undefined>): AgentStore | undefined {
  const text = env[Variable.store];
  return text ? (JSON.parse(text) as AgentStore) : undefined;
}

/** In the workspace of a job that has a config, which may be too long for a variable. */
export const CONFIG_FILE = "config.json";

/** A rank's place in its job. */
export interface Context {
  rank: number;
  /** The rank's index on its host. */
  localRank: number;
  worldSize: number;
  localWorldSize: number;
  nodeRank: number;
  /** 0 in the first attempt. */
  restartCount: number;
  /** `"cpu"`, or this rank's own GPU, such as `"cuda:1"`. */
  device: string;
  /** With a Spark cluster's `dataFrame`, the Arrow files that hold this rank's rows. Give them to `TableDataset.open()`. */
  dataFiles?: string[];
  /** What was given to `start()` as `config`. In a sweep, the trial's. */
  config?: Record<string, unknown>;
}

export type RankRequest =
  | { type: "report"; rank: number; metrics: string; checkpoint?: string; sharded?: boolean }
  | { type: "get-checkpoint" }
  /** Which of this host's ranks have exited with 0. */
  | { type: "get-finished" }
  /** Rank 0 wants the master port for a server of its own. The agent gives it up unless its store is in use. */
  | { type: "release-port" }
  /** What the process could not write to its error `file`, as on a full disk. */
  | { type: "error"; file: string; error: ErrorRecord }
  /**
   * The function has returned, and the process would take another run, unless an `obstacle` says why not. The reply
   * comes with that run, and has its `env`. One without tells the process to exit.
   */
  | { type: "returned"; pid: number; obstacle?: string }
  /** The rank has begun to import a part of PyTorch. `imports` says how, in Python's own terms. */
  | { type: "wants-standby"; pid: number; imports: string }
  /** From a standby that starts. The reply has its rank's `imports`. */
  | { type: "get-imports"; pid: number }
  /** It has made them, unless an `obstacle` says why not. The reply comes when it is to be a rank, and has that rank's `env`. */
  | { type: "standing-by"; pid: number; obstacle?: string }
  /**
   * From a thread beside the rank's code. The reply comes when the agent wants to know what the rank is doing, and
   * the thread's next such request carries the answer.
   */
  | { type: "status"; rank: number; activity?: RankActivity }
  /** The process has written its result or error. If it then hangs, the agent kills it and uses this exit code. */
  | { type: "exiting"; pid: number; exitCode: number };

export interface RankReply {
  checkpoint?: string;
  ranks?: number[];
  released?: boolean;
  env?: EnvChanges;
  imports?: string;
  wantsStack?: boolean;
  error?: string;
}

/** What the payload file of a callable holds. `modulePath` starts at the project's root. */
export type Invocation = { args: unknown[] } & (
  { callable: (...args: unknown[]) => unknown } | { modulePath: string; exportName: string }
);

/** Such as "ranks 1, 2 and 5", for a message. */
export function nameRanks(ranks: readonly number[], mostNamed = Infinity): string {
  const names = ranks.slice(0, mostNamed).map(String);
  if (ranks.length > mostNamed) names.push(`${ranks.length - mostNamed} more`);
  return `${ranks.length === 1 ? "rank" : "ranks"} ${new Intl.ListFormat("en-GB").format(names)}`;
}
