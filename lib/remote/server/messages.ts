/** The messages of proto/torch_distributor.proto, which explains each field. */
import type { FilePart } from "../../jobs/link/transfer/index.js";

export interface Command {
  argv: string[];
  env: Record<string, string>;
}

export interface RunRequest {
  input?: FilePart;
  command?: Command;
}

export type RunEvent =
  | { log: { stream: string; line: string } }
  | { exit: { code: number; signal?: string; timedOut?: boolean } }
  | { output: FilePart };

/** The server cannot take a job now, or go on with one. A gRPC client gets the status UNAVAILABLE. */
export class Unavailable extends Error {}
