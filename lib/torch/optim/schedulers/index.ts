export * from "./combined.js";
export { CosineAnnealingLR, CosineAnnealingWarmRestarts } from "./cosine.js";
export * from "./factors.js";
export * from "./lambda.js";
export * from "./one-cycle.js";
export * from "./plateau.js";
export { LRScheduler } from "./scheduler.js";
