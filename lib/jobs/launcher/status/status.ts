/** What a job is doing, as users see it. */
import type { Metrics } from "../../../protocol/metrics.js";

/** `"waiting"` is for hosts, as in a queue. `"lost"` is a background job whose driver ended without an outcome. */
export type JobState = "waiting" | "running" | "succeeded" | "failed" | "cancelled" | "lost";

export interface RankStatus {
  rank: number;
  host: string;
  /** Absent if the rank has exited, or its host did not answer. */
  pid?: number;
  /** `time` is when it reached the driver, in epoch milliseconds. */
  lastReport?: { metrics: Metrics; time: number };
  /** The collective that it is in, such as `"allReduce"`. */
  waitingIn?: string;
  /** The ranks that have yet to join it there. */
  waitingFor?: number[];
  /**
   * A line for each frame, the innermost first, such as `"train (/app/train.ts:12:5)"`. It is empty while a Node rank
   * awaits something, and absent while native code keeps the rank from answering.
   */
  stack?: string[];
}

export interface JobStatus {
  state: JobState;
  /** Empty unless ranks are running. */
  ranks: RankStatus[];
}
