import type { StreamName } from "../../protocol/messages.js";
import type { Metrics } from "../../protocol/metrics.js";
import type { TrainingError } from "./training-error.js";

export interface LogEvent {
  rank: number;
  stream: StreamName;
  /** Without its line break. Each redraw of a progress bar is a line too. */
  line: string;
}

export interface ReportEvent {
  rank: number;
  metrics: Metrics;
  /** The committed copy of the checkpoint, if the report had one. */
  checkpoint?: string;
}

export interface RestartEvent {
  /** Of the attempt that is about to start. */
  restartCount: number;
  /** Why the last one failed. */
  error: TrainingError;
}

/** What the user should know while the job goes on: a wait in a queue, a restart, log files that are incomplete. */
export interface NoticeEvent {
  message: string;
}

export interface JobEvents {
  /** The ranks of an attempt are about to start: any wait in a queue is over. */
  start: [{ restartCount: number }];
  log: [LogEvent];
  report: [ReportEvent];
  restart: [RestartEvent];
  notice: [NoticeEvent];
}

export type Emit = <Name extends keyof JobEvents>(name: Name, event: JobEvents[Name][0]) => void;
