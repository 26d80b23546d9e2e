import { randomBytes } from "node:crypto";
import type { Cluster } from "../clusters/cluster.js";
import type { FrameworkWrapper } from "../frameworks/wrapper.js";
import type { HostSettings, OutputTargets, StreamName } from "../../protocol/messages.js";
import type { RemoteHost } from "../hosts/driver/remote-host.js";
import type { Emit, ReportEvent } from "./events.js";
import type { HostPool } from "./host-pool.js";
import type { LineSource } from "./prefix.js";
import type { RecordOptions } from "./record/recorder.js";
import type { Supervisor } from "./supervisor.js";
import type { Target } from "./target.js";

export type Supervision = Pick<Supervisor, "run" | "interrupt" | "sendSignal" | "rankStatuses" | "notify">;

/** All that the supervisor needs to know of a job. `TorchDistributor` and the command line each make one. */
export interface JobPlan {
  id: string;
  name?: string;
  target: Target;
  cluster: Cluster;
  /** Under `reuseRanks`, where the job's hosts come from and go back to. */
  pool?: HostPool;
  framework: FrameworkWrapper;
  host: Omit<HostSettings, "findGpus" | "confirmReports">;
  /** More files and folders for hosts that do not see ours, as the user named them. */
  files?: readonly string[];
  /** What comes back from such hosts, as paths from `cwd`. */
  outputs?: readonly string[];
  /** Takes the place of sending the project's files. */
  staging?: Staging;
  runId: string;
  role: string;
  maxRestarts: number;
  /** Its ranks may start again without using up a restart. */
  isElastic?: boolean;
  standbyRanks?: boolean;
  /** Takes the supervisor's place, on a node that follows node 0. Such a node's `cluster` is itself alone. */
  follow?: (plan: JobPlan, emit: Emit) => Supervision;
  /** Left out, GPUs are used if each rank can have one. */
  useGpu?: boolean;
  /** Left out, each attempt gets a free port. */
  masterPort?: number;
  /** OMP_NUM_THREADS for ranks that share a host. Left out, they get equal shares of its cores. */
  threadsPerRank?: number;
  nodePath?: string;
  /** Node's flags for Node ranks. Left out, they get the driver's heap limits. */
  execArgv?: readonly string[];
  pythonPath?: string;
  /** Where the job's record is kept. */
  records?: RecordOptions[];
  /** Rank 0's value is copied to this file, and not read. */
  resultPath?: string;
  timeoutMs?: number;
  signals: AbortSignal[];
  /** Whether the job resolves to every rank's value, or to rank 0's. */
  allResults: boolean;
  /** A rank's `report()` returns only once this has settled. */
  onReport?: (report: ReportEvent) => unknown;
  outputTargets(localRank: number, stream: StreamName): OutputTargets;
  /** What goes before each line that is printed. Left out, nothing is printed. */
  prefix?: (source: LineSource) => string | undefined;
}

/** Moves a job's files to and from a remote host's workspace, at which a relative `cwd` starts. */
export interface Staging {
  stageIn(host: RemoteHost, workspace: string): Promise<void>;
  /** Called however the job ended, while the workspace is still there. It keeps its own failure for its owner: what it throws is ignored. */
  stageOut(host: RemoteHost): Promise<void>;
}

export const DEFAULT_ROLE = "default";
export const MAX_PROCESSES = 65_536;
export const MAX_PROCESSES_PER_HOST = 1024;

export const newJobId = (): string => randomBytes(4).toString("hex");

/** The name that torchrun gives to a run's folder inside the log directory. */
export function logFolderName(runId: string): string {
  return `${runId.replaceAll("/", "_")}_${Math.random().toString(36).slice(2, 10)}`;
}
