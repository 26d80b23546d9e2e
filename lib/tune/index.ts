export { type ASHAOptions, ASHAScheduler } from "./asha.js";
export type { RestoreOptions, TunerOptions } from "./options.js";
export { type BestResultOptions, type DataframeOptions, ResultGrid } from "./results/grid.js";
export type { Result } from "./results/result.js";
export type { Trainable } from "./running/trainable.js";
export {
  choice,
  type Domain,
  type Grid,
  gridSearch,
  lograndint,
  loguniform,
  qlograndint,
  qloguniform,
  qrandint,
  qrandn,
  quniform,
  randint,
  randn,
  type Sampled,
  sampleFrom,
  uniform,
} from "./space/domains.js";
export type { CheckpointConfig } from "../protocol/messages.js";
export type { Report } from "./storage/reports.js";
export type { TrialStatus } from "./storage/state.js";
export { Tuner } from "./tuner.js";
