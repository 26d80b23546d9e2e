// For ranks that torchrun or a shell script started: it gives them an error file and logs that are never lost.
import "./worker/preload.js";

export type { ClusterOptions } from "./clusters/kinds.js";
export { deepspeed, type DeepspeedOptions } from "./frameworks/deepspeed.js";
export { horovod } from "./frameworks/horovod.js";
export { mxnet, type MxnetOptions } from "./frameworks/mxnet.js";
export { pytorch } from "./frameworks/pytorch.js";
export { tensorflow, type TensorflowOptions } from "./frameworks/tensorflow.js";
export type { Command, Entry, FrameworkWrapper, Peer, Place, Role } from "./frameworks/wrapper.js";
export { TorchDistributor } from "./launcher/distributor.js";
export type { LogEvent, NoticeEvent, ReportEvent, RestartEvent } from "./launcher/events.js";
export type { Job } from "./launcher/job.js";
export type { DistributorOptions, StartOptions } from "./launcher/options.js";
export type { ModuleExport } from "./launcher/target.js";
export { type FailureReason, type RankFailure, TrainingError } from "./launcher/training-error.js";
export type { Metrics } from "./protocol/metrics.js";
export type { Context } from "./protocol/rank.js";
export { getContext } from "./worker/context.js";
export { getCheckpoint, report, type ReportOptions } from "./worker/report.js";
