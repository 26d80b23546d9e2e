export type { ServerAccess } from "../jobs/clusters/remote/options.js";
export type { LogLine } from "./command.js";
export { decomposeGraph, type DecomposeOptions, type GraphPiece } from "./decompose/decompose.js";
export { type ExecuteOptions, type ExecuteResult, RemoteExecutor } from "./executor.js";
export type { TransferProgress } from "./folders.js";
