import type { LostHost } from "../clusters/cluster.js";
import type { RankStatus } from "./status/status.js";

export type FailureReason = "failed" | "timeout" | "aborted" | "host-lost";

/** How one rank failed. */
export interface RankFailure {
  rank: number;
  host: string;
  /** `undefined` if a signal ended it. */
  exitCode: number | undefined;
  signal: NodeJS.Signals | undefined;
  /** The rank's own error, with its stack, if it threw one. */
  cause: Error | undefined;
  /** Its last 100 lines. */
  logTail: string[];
  /** It failed only because it lost its connection to another rank. */
  bystander: boolean;
}

/**
 * A job did not succeed. Where a rank failed, the fields describe the first that did, and never a bystander.
 *
 * @example
 * await distributor.run(train).catch((error) => {
 *   if (error instanceof TrainingError) console.error(error.reason, error.rank, error.cause);
 * });
 */
export class TrainingError extends Error {
  readonly reason: FailureReason;
  readonly rank: number | undefined;
  readonly exitCode: number | undefined;
  readonly signal: NodeJS.Signals | undefined;
  declare readonly logTail: string[];
  /** Every rank that failed by itself, the cause first. Ranks that we stopped are not among them. */
  declare readonly failures: RankFailure[];
  /** After a deadline, what each rank was doing then. */
  declare readonly ranks: RankStatus[];

  constructor(
    reason: FailureReason,
    message: string,
    details: { failures?: RankFailure[]; ranks?: RankStatus[]; cause?: unknown } = {},
  ) {
    const { failures = [], ranks = [] } = details;
    const [first] = failures;
    const cause = first?.cause ?? details.cause;
    super(message, cause === undefined ? undefined : { cause });
    this.reason = reason;
    this.rank = first?.rank;
    this.exitCode = first?.exitCode;
    this.signal = first?.signal;
    // Not enumerable: printed with an uncaught error, hundreds of lines would bury the message.
    Object.defineProperties(this, {
      logTail: { value: first?.logTail ?? [] },
      failures: { value: failures },
      ranks: { value: ranks },
    });
  }
}

TrainingError.prototype.name = "TrainingError";

/** The host that a "host-lost" error is about. It is no part of the error's public shape. */
export const lostHosts = new WeakMap<Error, LostHost>();

/** The same error, with more to say. */
export function extendError(error: TrainingError, message: string, failures = error.failures): TrainingError {
  const extended = new TrainingError(error.reason, message, { failures, ranks: error.ranks });
  if (lostHosts.has(error)) lostHosts.set(extended, lostHosts.get(error)!);
  return extended;
}
