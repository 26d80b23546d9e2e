export { DistributedSampler } from "../torch/data/distributed-sampler.js";
export type {
  AllToAllOptions,
  Data,
  MessageOptions,
  MonitoredBarrierOptions,
  ReduceOp,
  ReduceOptions,
} from "./operations.js";
export type { Backend } from "./connect.js";
export { DistributedDataParallel, type DistributedDataParallelOptions } from "./data-parallel.js";
export * as functional from "./functional.js";
export { initProcessGroup, type ProcessGroupOptions } from "./init.js";
export type { NewGroupOptions, ProcessGroup } from "./process-group.js";
export { fullStateDict, fullyShard, type FullyShardOptions } from "./sharding/fully-shard.js";
export { loadSharded, saveSharded } from "./sharding/files.js";
export { FileStore, HashStore, PrefixStore } from "./stores/simple-stores.js";
export type { Store, StoreOptions, StoreValue } from "./stores/store.js";
export { TCPStore, type TCPStoreOptions } from "./stores/tcp-store.js";
export { SyncBatchNorm } from "./sync-batch-norm.js";
