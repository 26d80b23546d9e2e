import type { BatchSource } from "../batches.js";

/** What is packed for every worker. */
export interface Program extends BatchSource {
  workerInitFn: ((id: number) => unknown) | null;
}

export interface WorkerData {
  id: number;
  numWorkers: number;
  program: Uint8Array;
  projectRoot: string;
}

export interface BatchRequest {
  kind: "batch";
  /** The name that the reply's tensors are shared under. */
  name: string;
  /** Of the batch in its epoch. */
  number: number;
  /** Absent for an iterable data set. */
  indices?: number[];
}

export type Request = { kind: "epoch"; seed: bigint } | BatchRequest | { kind: "stop" };

/** One for each `BatchRequest`, in order. */
export type Reply =
  | { kind: "batch"; bytes: Uint8Array; readWorkerInfo: boolean }
  | { kind: "error"; bytes: Uint8Array }
  | { kind: "end" };
