/** A job's error as plain data, so that every node ends with the one that node 0 found. */
import { type ErrorRecord, fromErrorRecord, toErrorRecord } from "../../protocol/error-file.js";
import type { Host, Outcome } from "../clusters/cluster.js";
import { hostLost } from "./agent-events.js";
import { type FailureReason, type RankFailure, TrainingError } from "./training-error.js";

export function toOutcome(error: unknown, own: Host): Outcome {
  const { message } = toErrorRecord(error);
  const isJobError = error instanceof TrainingError && error.reason !== "aborted";
  const {
    reason,
    failures,
    message: told,
  } = isJobError ? error : hostLost(own, new Error(`its launcher stopped (${message})`));
  const plain = failures.map((failure) => ({
    ...failure,
    cause: failure.cause && toErrorRecord(failure.cause),
  }));
  return { failure: { reason, message: told, failures: plain } };
}

export function fromOutcome({ reason, message, failures }: NonNullable<Outcome["failure"]>): TrainingError {
  const plain = failures as (Omit<RankFailure, "cause"> & { cause?: ErrorRecord })[];
  return new TrainingError(reason as FailureReason, message, {
    failures: plain.map((failure) => ({
      ...failure,
      cause: failure.cause && fromErrorRecord(failure.cause),
    })),
  });
}
