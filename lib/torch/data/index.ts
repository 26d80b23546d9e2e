export { defaultCollate } from "./collate.js";
export { ConcatDataset, type Dataset, randomSplit, Subset, TensorDataset } from "./datasets.js";
export { DistributedSampler } from "./distributed-sampler.js";
export { DataLoader } from "./loader.js";
export { RandomSampler, type Sampler, SequentialSampler, WeightedRandomSampler } from "./samplers.js";
