export type { ConfigSection } from "./config/section.js";
export { readUsers } from "./data/read.js";
export { splitByLabel, splitIid } from "./data/split.js";
export type { User, UserData } from "./data/user.js";
export type { FederatedOptions } from "./options.js";
export { type FederatedResult, runFederated } from "./run.js";
export type { FederatedTask, Split, TaskConfig, TaskFactory, UserDataset } from "./task.js";
export type { RoundMetrics } from "./training/rank.js";
