/** A job's error as plain data: for the job's record, and so that every node ends with the one that node 0 found. */
import { type ErrorRecord, fromErrorRecord, toErrorRecord } from "../../protocol/error-file.js";
import type { Host, Outcome } from "../clusters/cluster.js";
import { hostLost } from "./agent-events.js";
import type { RankStatus } from "./status/status.js";
import { type FailureReason, type RankFailure, TrainingError } from "./training-error.js";

export type PlainFailure = NonNullable<Outcome["failure"]> & { ranks?: RankStatus[] };

export function toPlainFailure({ reason, message, failures }: TrainingError): PlainFailure {
  const plain = failures.map((failure) => ({
    ...failure,
    cause: failure.cause && toErrorRecord(failure.cause),
  }));
  return { reason, message, failures: plain };
}

export function toOutcome(error: unknown, own: Host): Outcome {
  if (error instanceof TrainingError && error.reason !== "aborted") return { failure: toPlainFailure(error) };
  const stopped = new Error(`its launcher stopped (${toErrorRecord(error).message})`);
  return { failure: toPlainFailure(hostLost(own, stopped)) };
}

export function fromPlainFailure({ reason, message, failures, ranks }: PlainFailure): TrainingError {
  const plain = failures as (Omit<RankFailure, "cause"> & { cause?: ErrorRecord })[];
  return new TrainingError(reason as FailureReason, message, {
    ranks,
    failures: plain.map((failure) => ({
      ...failure,
      cause: failure.cause && fromErrorRecord(failure.cause),
    })),
  });
}
