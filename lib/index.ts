// For ranks that torchrun or a shell script started: it gives them an error file and logs that are never lost.
import "./rank/preload.js";

export type { ClusterOptions } from "./jobs/clusters/kinds.js";
export { deepspeed, type DeepspeedOptions } from "./jobs/frameworks/deepspeed.js";
export { horovod } from "./jobs/frameworks/horovod.js";
export { mxnet, type MxnetOptions } from "./jobs/frameworks/mxnet.js";
export { pytorch } from "./jobs/frameworks/pytorch.js";
export { tensorflow, type TensorflowOptions } from "./jobs/frameworks/tensorflow.js";
export type { Command, Entry, FrameworkWrapper, Peer, Place, Role } from "./jobs/frameworks/wrapper.js";
export { TorchDistributor } from "./jobs/launcher/distributor.js";
export type { LogEvent, NoticeEvent, ReportEvent, RestartEvent } from "./jobs/launcher/events.js";
export { Job } from "./jobs/launcher/job.js";
export type { DistributorOptions, StartOptions, SubmitOptions } from "./jobs/launcher/options.js";
export type { JobState, JobStatus, RankStatus } from "./jobs/launcher/status/status.js";
export type { ModuleExport } from "./jobs/launcher/target.js";
export { type FailureReason, type RankFailure, TrainingError } from "./jobs/launcher/training-error.js";
export type { CheckpointConfig } from "./protocol/messages.js";
export type { Metrics } from "./protocol/metrics.js";
export type { Context } from "./protocol/rank.js";
export { getContext } from "./rank/context.js";
export { getCheckpoint, report, type ReportOptions } from "./rank/report.js";
