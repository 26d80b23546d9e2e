/**
 * What a driver and an agent say to each other:
 *
 *     configure → ready
 *     prepare   → prepared                                ⎫ once for
 *     start     → output, report and exit…, then finished ⎭ each attempt
 *     end-job   → job-ended                                 only to keep the host, for another `configure`
 *
 * While ranks run, the agent also makes requests: a `checkpoint` event, or a `report` with an id, gets a `reply`.
 * A `status` command, at any time, gets a `status` event.
 * Closing the channel ends the job: the agent stops its ranks, removes its workspace and exits.
 */
import type { Channel } from "./channel.js";
import type { ErrorRecord } from "./error-file.js";

export type AgentChannel = Channel<AgentCommand, AgentEvent>;
export type DriverChannel = Channel<AgentEvent, AgentCommand>;

export const DEFAULT_SHUTDOWN_TIMEOUT_MS = 30_000;
export const DEFAULT_HOST_TIMEOUT_MS = 120_000;
/** Two heartbeats. */
export const MIN_HOST_TIMEOUT_MS = 2000;

export type AgentCommand =
  | { type: "configure"; settings: HostSettings }
  /**
   * Only the first host is asked for a port. 0 means any free port. `numRankPorts` more are for single ranks.
   * `outward` says that other hosts will connect to them. `attemptId` names the attempt's drafts in the storage.
   */
  | { type: "prepare"; port?: number; numRankPorts: number; outward: boolean; attemptId: string }
  /**
   * With `reuse`, the idle processes of the last attempt serve if they were started alike. Otherwise they are ended
   * first. `workers` are the job's ranks that are no service.
   */
  | { type: "start"; attempt: number; reuse: boolean; workers: number[]; processes: ProcessSpec[] }
  /** In place of `start`, for a node that builds its own commands. */
  | ({ type: "assign"; nodeRank: number } & Assignment)
  | ({ type: "abandon-shards" } & ShardFailure)
  /** Unlocks the storage folder, and empties the workspace but for the names in `keep`. Idle processes stay. */
  | { type: "end-job"; keep: string[] }
  /** Signals the ranks, then their descendants, and kills what is left after the shutdown timeout. */
  | ({ type: "stop" } & StopSignals)
  /** Between attempts: frees the master port, at which nodes are to meet again. */
  | { type: "close-store" }
  | { type: "resize"; size: TerminalSize }
  /** Signals the ranks alone, and lets the job go on. */
  | { type: "signal"; signal: NodeJS.Signals }
  | { type: "status"; id: number; withStacks: boolean }
  | ({ type: "reply" } & DriverReply)
  /**
   * The host is going away, as when its scheduler sends SIGTERM. The agent stops its ranks, and closes the channel
   * only once they have ended, so that a last checkpoint is still stored. It sends no more `exit` or `finished`.
   */
  | { type: "shut-down" };

export interface StopSignals {
  signal: NodeJS.Signals;
  /** For a rank that has a handler for this, and none for `signal`. */
  alternative?: NodeJS.Signals;
}

/** What one of a rank's process groups is doing. */
export interface GroupActivity {
  /** The same on all its members. */
  id: string;
  ranks: number[];
  /** How many collectives this rank has begun, where the members' counts can be compared. */
  started?: number;
  /** The call that it is in. */
  running?: string;
  /** It may well be in a collective, and is so if another member has begun fewer. */
  mayBeWaiting?: boolean;
  /** For a send or a receive, the rank at the other end. */
  peer?: number;
  /** Differs from one call to the next. */
  serial: number;
}

/** What a rank says of itself. */
export interface RankActivity {
  pid: number;
  groups: GroupActivity[];
  /** The innermost frame first. */
  stack?: string[];
}

/** Who takes part in an attempt, and where they meet. It holds nothing that a host would run. */
export interface Assignment {
  attempt: number;
  restartCount: number;
  members: Member[];
  ports: Ports;
}

export interface Member {
  name: string;
  address: string;
  numProcesses: number;
  info: HostInfo;
}

/** The ports that are held for an attempt. */
export interface Ports {
  master: number;
  /** In rank order, if the framework wrapper needs them. */
  ranks: number[];
}

/** An `error` makes the rank's call fail. */
export interface DriverReply {
  id: number;
  value?: unknown;
  error?: string;
}

/** Which checkpoints are kept. */
export interface CheckpointConfig {
  /** How many to keep. The latest is kept in any case. The default is all. */
  numToKeep?: number;
  /** Keeps the best by this metric, not the newest. */
  checkpointScoreAttribute?: string;
  /** The default is `"max"`. */
  checkpointScoreOrder?: "min" | "max";
}

/** A checkpoint that is being written, and the `name` that it is to have. */
export interface Draft {
  attempt: string;
  id: string;
  name: string;
}

export interface DraftProgress {
  isCommitted: boolean;
  /** Absent until the first host has made it, and once it is committed. */
  draft?: Draft;
  /** The ranks whose files it has. */
  done: [first: number, last: number][];
}

/** Why the ranks' `number`th sharded checkpoint cannot be committed. Without a number, no later one can be either. */
export interface ShardFailure {
  number?: number;
  reason: string;
}

/** The calls of a `StoreAccess`, from an agent that does not reach the storage. The driver starts every transfer of files. */
export type CheckpointRequest =
  | { type: "create" | "progress"; attempt: string; id: string }
  | { type: "add"; draft: Draft; rank: number; folder: string }
  | { type: "done"; draft: Draft; firstRank: number; lastRank: number }
  | { type: "commit"; draft: Draft; score?: string; announce?: boolean }
  | { type: "discard"; draft: Draft }
  | { type: "latest" }
  /** Copy that checkpoint to the folder `into` of the workspace. */
  | { type: "open"; name: string; into: string };

export type AgentEvent =
  | { type: "ready"; host: HostInfo }
  | { type: "prepared"; port?: number; rankPorts: number[]; hasIdleRanks: boolean }
  /** Whole lines, as latin1 so that any bytes pass. Each ends in "\n", or in "\r" if the next one redraws it. */
  | { type: "output"; rank: number; stream: StreamName; text: string }
  /** What a rank wrote for a terminal, as latin1. Its lines also come as `output`. `isPrompt` says that it now reads. */
  | { type: "draw"; rank: number; stream: StreamName; text: string; isPrompt: boolean }
  /** `metrics` is the text that `encodeMetrics` makes. With an `id`, the rank waits for a `reply`. */
  | { type: "report"; id?: number; rank: number; metrics: string; checkpoint?: string; folder?: string }
  | { type: "checkpoint"; id: number; request: CheckpointRequest }
  /** Of the ranks that are running. One that did not answer has no groups. */
  | { type: "status"; id: number; ranks: (RankActivity & { rank: number })[] }
  /** More of a rank's log file, as latin1, under `sendsLogs`. */
  | { type: "log-file"; rank: number; stream: StreamName; text: string }
  | ({ type: "shards-failed" } & ShardFailure)
  /** The host is shutting down. Other hosts' ranks are stopped at once, so that all can save together. */
  | { type: "leaving" }
  /** After `leaving`, under `awaitsCollection`: the ranks have ended, and the workspace stays until the `reply`. */
  | { type: "collect"; id: number }
  /** For the user, at any time: why there is a wait, or what the job has to do without. */
  | { type: "notice"; message: string }
  | { type: "exit"; exit: RankExit }
  /** No process of the attempt is left, unless all are idle, and all its output has been sent. */
  | { type: "finished" }
  | { type: "job-ended" }
  /** In place of `finished`: a server stopped the ranks at its limit on run time. */
  | { type: "expired"; message: string }
  /** The agent cannot go on. */
  | { type: "error"; message: string };

/** Variables to set. `null` removes an inherited one. */
export type EnvChanges = Record<string, string | null>;

export type StreamName = "stdout" | "stderr";

/** Where one of a rank's streams goes: to the driver, to a file in the log folder, both or neither. */
export interface OutputTargets {
  relay: boolean;
  file: boolean;
  /** The driver shows it on a terminal of this size, so the rank gets one too. */
  terminal?: TerminalSize;
  /** For stdout: it goes where stderr goes and counts as that, which keeps the order between the two. */
  withStderr?: boolean;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

/** A relative path starts at the workspace. */
export interface HostSettings {
  cwd: string;
  env: EnvChanges;
  shutdownTimeoutMs: number;
  /** How long the host and the driver may be out of each other's reach. */
  hostTimeoutMs?: number;
  findGpus: boolean;
  /** Gets `attempt_<n>/<local rank>/`. The default is inside the workspace. */
  logFolder?: string;
  /** The driver keeps the ranks' log files, since it does not see this host's. */
  sendsLogs?: boolean;
  /** Gets the checkpoints. The default is inside the workspace. */
  storagePath?: string;
  checkpointConfig?: CheckpointConfig;
  /** Another process owns the storage. If this host does not reach it, the agent sends `checkpoint` requests. */
  sharesStorage?: boolean;
  /** Ranks write in the workspace, so a host that shuts down first lets the driver fetch their files. */
  awaitsCollection?: boolean;
  /** For the ranks' context, as `encodeConfig` makes it. */
  config?: string;
  /** A rank's `report()` waits for the driver's `reply`. */
  confirmReports?: boolean;
}

export interface HostInfo {
  /** A private folder that lasts as long as the agent. */
  workspace: string;
  /** This host's Node executable, and its copy of dist/rank, which has the scripts that Node ranks start with. */
  nodePath: string;
  rankScripts: string;
  /** The LD_PRELOAD for Node ranks, where this host's libtorch calls for one. */
  nodePreload?: string;
  /** Where the driver's files are copied to, each under its whole path. Absent if the host sees the originals. */
  mirror?: string;
  cpus: number;
  /** The GPUs that ranks can see, named as in CUDA_VISIBLE_DEVICES. */
  gpus: string[];
  /** Whether Node ranks could use those GPUs. */
  addonHasCuda: boolean;
}

export interface ProcessSpec {
  rank: number;
  localRank: number;
  argv: string[];
  env: EnvChanges;
  /** Variables to set only where the host has no value of its own. */
  envDefaults: Record<string, string>;
  outputs: Record<StreamName, OutputTargets>;
  /** A file that the process must have written for an exit code of 0 to be a success. */
  resultFile?: string;
  /** The driver stops it when all the ranks that are no service have succeeded. */
  isService?: boolean;
}

export interface RankExit {
  rank: number;
  exitCode: number | null;
  signal: NodeJS.Signals | null;
  succeeded: boolean;
  isService?: boolean;
  /** It was running until the agent told it to stop. */
  stopped: boolean;
  /** When it failed or ended, in epoch milliseconds by its host's clock. */
  time: number;
  error?: ErrorRecord;
  logTail: string[];
}
