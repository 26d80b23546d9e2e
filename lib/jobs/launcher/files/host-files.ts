import type { AgentChannel, HostInfo } from "../../../protocol/messages.js";
import type { JobPlan } from "../plan.js";

/** How a job's files get to one host's workspace, and back. */
export interface HostFiles {
  /** The job's settings, with the paths that this host is to use. */
  readonly settings: JobPlan["host"];
  /** The host's channel, to be used in place of its own: it may also be answering requests for checkpoints. */
  readonly agent: AgentChannel;
  /** The names in the workspace that a later job on this host can use. */
  readonly reusable: string[];
  /** Whether what an earlier job left of those must go, as this job needs other files or newer ones. */
  isOutdated(): Promise<boolean>;
  /** Gives a configured host what its ranks need, and resolves to `info` with where the project now is. */
  deliver(info: HostInfo): Promise<HostInfo>;
  /** Where the driver owns the storage, and not the first host's agent: opens it to a new attempt. */
  beginAttempt?(id: string): Promise<void>;
  /** Resolves to a path at which the driver can read a file at the top of the workspace. */
  fetch(file: string): Promise<string>;
  /** Brings back what outlasts the job, such as log files. Called however the job ended, and never rejects. */
  collect(nodeRank: number): Promise<void>;
}
